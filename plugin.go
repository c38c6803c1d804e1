// Package podptr is a CoreDNS plugin that names a member of a headless Kubernetes Service in
// reverse DNS from its first packet. Import it for its side effect; README.md is the manual.
package podptr

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/kubeplugin"
	"github.com/podptr/podptr/podindex"

	"github.com/coredns/coredns/plugin"
	clog "github.com/coredns/coredns/plugin/pkg/log"
)

const (
	pluginName    = "podptr"
	defaultDomain = "cluster.local."
)

var log = clog.NewWithPlugin(pluginName)

// podPTR is the plugin in one server block.
type podPTR struct {
	next plugin.Handler
	options

	// Set before the server takes queries.
	bypassed   bypassed
	shared     *sharedIndex
	kubernetes kubeplugin.Plugin
	view       podindex.View
	waiter     hold.Waiter
	suffix     string // ".svc.DOMAIN."

	// attached publishes those fields to Ready, which may be asked earlier.
	attached atomic.Bool
	// readyBy is set at process start and stays zero after a reload.
	readyBy time.Time
}

// Name implements plugin.Handler.
func (p *podPTR) Name() string { return pluginName }

// Ready implements ready.Readiness. It never turns false again: every replica would do so
// together, and the other plugins' answers are better than none.
func (p *podPTR) Ready() bool {
	return !time.Now().Before(p.readyBy) || p.attached.Load() && p.shared.index.Synced()
}

// attach makes p answer from an index, for the members that its options and the kubernetes plugin allow.
func (p *podPTR) attach(shared *sharedIndex, k kubeplugin.Plugin) {
	p.shared, p.kubernetes = shared, k
	var warnings []string
	p.Options, warnings = p.Beside(k.Settings())
	for _, warning := range warnings {
		log.Warning(warning)
	}
	p.Domain = cmp.Or(p.Domain, defaultDomain)
	p.suffix = kubeplugin.ServiceSuffix(p.Domain)
	exposed := k.Exposed()
	admit := func(namespace, service string) bool {
		return p.Admits(namespace, service) && exposed(namespace, service)
	}
	p.view = shared.index.View(admit, p.Assume.Has)
	p.waiter = hold.Waiter{
		State: shared.holds, View: p.view, Domain: p.Domain, Wait: p.Wait, Ranges: p.Ranges, Forwarders: p.Forwarders,
		Assumes: p.Assume.Has, HasName: p.hasName, HandMade: k.HasHandMadeEndpoint,
		Warn: func(warning string) { log.Warning(warning) },
	}
	p.attached.Store(true)
}
