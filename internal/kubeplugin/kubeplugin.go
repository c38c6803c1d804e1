// Package kubeplugin holds all that podptr asks of CoreDNS's kubernetes plugin in the same server
// block: its defaults, its filters, and what it knows from EndpointSlices.
package kubeplugin

import (
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/stanza"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin/kubernetes"
	"github.com/coredns/coredns/plugin/kubernetes/object"
	"github.com/coredns/coredns/plugin/pkg/dnsutil"
	"github.com/coredns/coredns/request"
)

// Plugin is the kubernetes plugin of one server block.
type Plugin struct {
	*kubernetes.Kubernetes
	domains []string       // its forward zones
	suffix  string         // what follows HOSTNAME.SERVICE.NAMESPACE in its PTRs
	reverse []netip.Prefix // the addresses of its reverse zones
	// podNames is endpoint_pod_names. It is also set where a CoreDNS release has moved that, which is only slower.
	podNames bool
	synced   *atomic.Bool // remembers HasSynced, which takes several locks
}

// In returns the block's kubernetes plugin, or an unconfigured one if it has none.
func In(block *dnsserver.Config) Plugin {
	if k, ok := block.Handler("kubernetes").(*kubernetes.Kubernetes); ok {
		return Of(k)
	}
	return Of(kubernetes.New(nil))
}

// Of wraps a configured plugin.
func Of(k *kubernetes.Kubernetes) Plugin {
	podNames := reflect.ValueOf(k).Elem().FieldByName("endpointNameMode")
	p := Plugin{Kubernetes: k, podNames: !podNames.IsValid() || !podNames.IsZero(), synced: &atomic.Bool{}}
	for _, zone := range k.Zones {
		if prefix, ok := arpa.ParseZone(zone); ok {
			p.reverse = append(p.reverse, prefix)
			continue
		}
		p.domains = append(p.domains, zone)
		if zone == "." || zone == "arpa." {
			p.reverse = append(p.reverse, netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0"))
		}
	}
	if len(p.domains) > 0 {
		p.suffix = ServiceSuffix(p.domains[0])
	}
	return p
}

// ServiceSuffix returns what follows HOSTNAME.SERVICE.NAMESPACE in a name of this cluster domain.
func ServiceSuffix(domain string) string { return "." + dnsutil.Join("svc", domain) }

// Present reports whether the block has the plugin.
func (k Plugin) Present() bool { return k.APIConn != nil }

// Synced reports whether the plugin has listed all that it watches. It stays true, and is true if the block has no such plugin.
func (k Plugin) Synced() bool {
	if !k.Present() || k.synced.Load() {
		return true
	}
	if !k.APIConn.HasSynced() {
		return false
	}
	k.synced.Store(true)
	return true
}

// ServesReverse reports whether addr is in one of the plugin's reverse zones.
func (k Plugin) ServesReverse(addr netip.Addr) bool {
	return slices.ContainsFunc(k.reverse, func(zone netip.Prefix) bool { return zone.Contains(addr) })
}

// Settings returns those that podptr follows. Where a CoreDNS release has moved noendpoints, it counts as set, which reveals nothing.
func (k Plugin) Settings() stanza.Kubernetes {
	endpoints := k.option("initEndpointsCache")
	return stanza.Kubernetes{Domains: k.domains, TTL: k.MinTTL(request.Request{}), NoEndpoints: k.Present() && (!endpoints.IsValid() || endpoints.IsZero())}
}

// Exposed returns a test of whether the plugin serves a Service, so that podptr reveals none that it hides.
//
// Label filters can be learnt only from the plugin's caches. Those are empty after a reload and up
// to a minute behind after an outage, so they are asked only if there is such a filter.
func (k Plugin) Exposed() func(namespace, service string) bool {
	if !k.Present() {
		return func(string, string) bool { return true }
	}
	byService, byNamespace := k.hasSelector("labelSelector"), k.hasSelector("namespaceLabelSelector")
	return func(namespace, service string) bool {
		if _, listed := k.Namespaces[namespace]; len(k.Namespaces) > 0 && !listed {
			return false
		}
		if byNamespace {
			if _, err := k.APIConn.GetNamespaceByName(namespace); err != nil {
				return false
			}
		}
		return !byService || len(k.APIConn.SvcIndex(object.ServiceKey(service, namespace))) > 0
	}
}

// hasSelector says yes where a CoreDNS release has moved the option, which is slower but reveals nothing.
func (k Plugin) hasSelector(name string) bool {
	selector := k.option(name)
	return !selector.IsValid() || !selector.IsZero()
}

// option returns an unexported option, or the zero Value if there is none of that name.
func (k Plugin) option(name string) reflect.Value {
	opts := reflect.ValueOf(k.Kubernetes).Elem().FieldByName("opts")
	if opts.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return opts.FieldByName(name)
}
