package podptr

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podptr/podptr/internal/kubeplugin"
	"github.com/podptr/podptr/internal/stanza"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func init() { plugin.Register(pluginName, setup) }

// setup starts nothing: caddy calls no hook of an instance whose Corefile turns out to be bad.
func setup(c *caddy.Controller) error {
	opts, err := parse(c)
	if err != nil {
		return plugin.Error(pluginName, err)
	}
	p := &podPTR{options: opts}
	config := dnsserver.GetConfig(c)
	config.AddPlugin(func(next plugin.Handler) plugin.Handler {
		p.next = next
		return p
	})

	p.addHooks(c, config)
	return nil
}

// options is a parsed stanza, with the kubeconfig that it names.
type options struct {
	stanza.Options
	api *rest.Config // nil if not given
}

func parse(c *caddy.Controller) (o options, err error) {
	o.Options, err = stanza.Parse(&c.Dispenser, func(file, context string) (err error) {
		rules, overrides := &clientcmd.ClientConfigLoadingRules{ExplicitPath: file}, &clientcmd.ConfigOverrides{CurrentContext: context}
		o.api, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
		return err
	})
	return o, err
}

// addHooks ties the plugin's use of an index to the life of its caddy instance.
func (p *podPTR) addHooks(c *caddy.Controller, block *dnsserver.Config) {
	c.OnFirstStartup(func() error {
		p.readyBy = time.Now().Add(p.StartupTimeout)
		return nil
	})
	c.OnStartup(func() error {
		if err := p.start(block); err != nil {
			return plugin.Error(pluginName, err)
		}
		return nil
	})
	// After a reload, whether it failed or not, caddy tells only the old instance.
	// On SIGTERM, OnShutdown removes nothing, so podptr works on through lameduck.
	c.OnRestartFailed(running.removeDiscarded)
	c.OnShutdown(running.removeDiscarded)
	c.OnFinalShutdown(func() error {
		running.remove(p)
		return nil
	})
}

// start runs in OnStartup, when the block's other plugins are known. It does not wait for the API.
func (p *podPTR) start(block *dnsserver.Config) error {
	chain := block.Handlers()
	position := slices.IndexFunc(chain, func(h plugin.Handler) bool { return h.Name() == pluginName })
	if warning := positionWarning(chain[:position]); warning != "" {
		log.Warning(warning)
	}
	p.bypassed = bypassedAmong(chain[position+1:])
	k := kubeplugin.In(block)
	api := p.api
	if api == nil {
		var err error
		if api, err = k.API(); err != nil {
			return err
		}
	}
	shared, err := running.add(p, api)
	if err != nil {
		return err
	}
	p.attach(shared, k)
	// If the old instance has no podptr, no hook of ours has heard of an earlier reload's failure.
	return running.removeDiscarded()
}

// positionWarning names those of the plugins ahead of podptr that defeat it. It returns "" if there are none.
func positionWarning(ahead []plugin.Handler) string {
	var names []string
	for _, h := range ahead {
		if name := h.Name(); name == "cache" || name == "kubernetes" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Compiled in behind %s, which can hide a new member: move podptr directly before cache in plugin.cfg and rebuild", strings.Join(names, " and "))
}
