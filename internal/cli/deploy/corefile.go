package deploy

import (
	"cmp"
	_ "embed"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/podptr/podptr/deploy/standalone"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// releasedCorefile is what the release of that name gave a standalone.
//
//go:embed corefiles/v1.15.0-podptr.2
var releasedCorefile string

const standalonePort = 53

// standaloneCorefile returns the Corefile for a standalone that has present, which is nil for a new one.
// An unedited one gives way to this release's, with its options. An edited one stays.
func standaloneCorefile(present *corefile.File, o StandaloneOptions) (*corefile.File, error) {
	if present != nil {
		o.Domain = strings.TrimSuffix(present.Domain(), ".")
		passesOnTo := append(present.PassesOnTo(), "")[0]
		if !isUnedited(present, o.Domain, passesOnTo) {
			return present, nil
		}
		o.ClusterDNS = cmp.Or(o.ClusterDNS, passesOnTo)
	}
	if o.Domain == "" {
		return nil, errors.New("the cluster domain cannot be read from cluster DNS; give it with --cluster-domain, as in --cluster-domain " + clusterdns.DefaultDomain)
	}
	f, err := parseFor(currentCorefile(o.ClusterDNS), o.Domain)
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
	if options, err := f.PodptrOptions(netip.Addr{}); err == nil && o.DNSNamespace != "" && !slices.Contains(options.Forwarders, o.DNSNamespace) {
		return f.Set(corefile.NewOption(slices.Concat([]string{"forwarders"}, options.Forwarders, []string{o.DNSNamespace})...))
	}
	return f, nil
}

func isUnedited(f *corefile.File, domain, passesOnTo string) bool {
	return slices.ContainsFunc([]string{releasedCorefile, currentCorefile(passesOnTo)}, func(text string) bool {
		released, err := parseFor(text, domain)
		return err == nil && f.DiffersOnlyInOptions(released)
	})
}

// currentCorefile passes queries on to cluster DNS at an address or, if that is empty, to the node's resolvers alone.
func currentCorefile(clusterDNS string) string {
	name := "Corefile"
	if clusterDNS != "" {
		name += ".cluster-dns"
	}
	text, _ := standalone.Files.ReadFile(name) // embedded
	return strings.ReplaceAll(string(text), standalone.ExampleClusterDNS, clusterDNS)
}

func parseFor(text, domain string) (*corefile.File, error) {
	return corefile.Parse(strings.ReplaceAll(text, clusterdns.DefaultDomain, domain), standalonePort)
}
