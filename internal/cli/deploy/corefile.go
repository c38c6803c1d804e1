package deploy

import (
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/deploy/direct"
	"github.com/podptr/podptr/deploy/standalone"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// unhashedCorefiles are those of the releases that stored no hash with a standalone's Corefile.
//
//go:embed corefiles
var unhashedCorefiles embed.FS

const standalonePort = 53

// An Upstream is where a standalone sends the queries that it does not answer itself.
type Upstream struct {
	// ClusterDNS is the address of cluster DNS, or empty for the node's resolvers.
	ClusterDNS string
	// Namespace is where cluster DNS runs, or empty if that is unknown.
	Namespace string
}

// upstreamOf returns the first one of a forwarding-capable standalone's Corefile.
func upstreamOf(f *corefile.File) Upstream {
	if servers := f.PassesOnTo(); len(servers) > 0 && !f.IsDirectOnly() {
		return Upstream{ClusterDNS: servers[0]}
	}
	return Upstream{}
}

// standaloneCorefile returns this release's Corefile, with the options of present, which is nil for a new standalone.
func standaloneCorefile(present *corefile.File, o StandaloneOptions) (*corefile.File, error) {
	if present != nil {
		present = present.InDomain(cmp.Or(o.Domain, present.Domain()))
		o.Domain, o.Upstream = strings.TrimSuffix(present.Domain(), "."), cmp.Or(o.Upstream, new(upstreamOf(present)))
	}
	if o.Domain == "" {
		return nil, errors.New("the cluster domain cannot be read from cluster DNS; give it with --cluster-domain, as in --cluster-domain " + clusterdns.DefaultDomain)
	}
	upstream := ptr.Deref(o.Upstream, Upstream{})
	files, name := fs.FS(standalone.Files), "Corefile"
	if o.Kind == clusterdns.DirectOnly {
		files, upstream = direct.Files, Upstream{}
	} else if upstream.ClusterDNS != "" {
		name += ".cluster-dns"
	}
	f, err := fillIn(files, name, o.Domain, upstream)
	if err == nil && present != nil {
		f, err = f.WithStanza(present.Stanza())
	}
	if err != nil {
		return nil, err
	}
	// One server block has no kubernetes plugin to take the domain from, and cluster DNS's queries must never go back there.
	edits := f.Repair().Then(corefile.Edits{Set: []corefile.Option{f.WithZones()}})
	if f, err = f.Edit(edits); err != nil {
		return nil, err
	}
	if upstream.Namespace == "" || f.ListsForwarder(upstream.Namespace) {
		return f, nil
	}
	return f.Set(f.WithForwarder(upstream.Namespace))
}

// isUnedited reports whether f, the Corefile in a standalone's ConfigMap, is as some release wrote it, apart from podptr's options.
func isUnedited(cm *corev1.ConfigMap, f *corefile.File) bool {
	if clusterdns.CopyHash(cm) == uneditedHash(f) {
		return true
	}
	// A user may also have put one of the shipped files there.
	for _, shipped := range []struct {
		files   fs.FS
		pattern string
	}{{unhashedCorefiles, "corefiles/*"}, {standalone.Files, "Corefile*"}, {direct.Files, "Corefile"}} {
		names, _ := fs.Glob(shipped.files, shipped.pattern) // the patterns are valid
		if slices.ContainsFunc(names, func(name string) bool {
			released, err := fillIn(shipped.files, name, strings.TrimSuffix(f.Domain(), "."), upstreamOf(f))
			return err == nil && released.WithoutOptions() == f.WithoutOptions()
		}) {
			return true
		}
	}
	return false
}

// uneditedHash is stored with a standalone's Corefile, so that a later release can tell whether anybody has edited that.
func uneditedHash(f *corefile.File) string {
	return clusterdns.ContentHash(&corev1.ConfigMap{}, "Corefile", f.WithoutOptions())
}

// fillIn reads a shipped Corefile, and puts a cluster's own values in place of the examples.
func fillIn(files fs.FS, name, domain string, upstream Upstream) (*corefile.File, error) {
	text, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, err
	}
	values := strings.NewReplacer(clusterdns.DefaultDomain, domain, standalone.ExampleClusterDNS, upstream.ClusterDNS)
	return corefile.Parse(values.Replace(string(text)), standalonePort)
}

// UpstreamIn returns the one that a standalone should have, or nil if that cannot be told.
func UpstreamIn(snapshot *clusterdns.Snapshot) *Upstream {
	cluster, found := snapshot.ClusterDNS.Get()
	switch {
	case snapshot.HasNoDNSPods():
		return &Upstream{}
	case found:
		return &Upstream{ClusterDNS: cluster.Address(), Namespace: cluster.Service.Namespace}
	}
	return nil
}
