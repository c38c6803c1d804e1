// Package kubeplugin holds all that podptr asks of CoreDNS's kubernetes plugin in the same server
// block: its defaults, its filters, and what it knows from EndpointSlices.
package kubeplugin

import (
	"reflect"

	"github.com/podptr/podptr/internal/arpa"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin/kubernetes"
	"github.com/coredns/coredns/plugin/kubernetes/object"
)

const defaultDomain = "cluster.local."

// Plugin is the kubernetes plugin of one server block.
type Plugin struct{ *kubernetes.Kubernetes }

// In returns the block's kubernetes plugin, or an unconfigured one if it has none.
func In(block *dnsserver.Config) Plugin {
	if k, ok := block.Handler("kubernetes").(*kubernetes.Kubernetes); ok {
		return Plugin{k}
	}
	return Plugin{kubernetes.New(nil)}
}

// Present reports whether the block has the plugin.
func (k Plugin) Present() bool { return k.APIConn != nil }

// Domain returns the cluster domain.
func (k Plugin) Domain() string {
	for _, zone := range k.Zones {
		if _, reverse := arpa.ParseZone(zone); !reverse {
			return zone
		}
	}
	return defaultDomain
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

// hasSelector looks at an unexported option. Where a CoreDNS release has moved it, the answer is
// yes, which is slower but reveals nothing.
func (k Plugin) hasSelector(name string) bool {
	opts := reflect.ValueOf(k.Kubernetes).Elem().FieldByName("opts")
	if opts.Kind() != reflect.Struct {
		return true
	}
	selector := opts.FieldByName(name)
	return !selector.IsValid() || !selector.IsZero()
}
