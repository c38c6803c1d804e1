package podptr

import (
	"reflect"

	"github.com/podptr/podptr/internal/arpa"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin/kubernetes"
	"github.com/coredns/coredns/plugin/kubernetes/object"
)

// kubernetesPlugin is the kubernetes plugin of our server block, from which defaults and filters come.
type kubernetesPlugin struct{ *kubernetes.Kubernetes }

// kubernetesIn returns the block's kubernetes plugin, or an unconfigured one if it has none.
func kubernetesIn(block *dnsserver.Config) kubernetesPlugin {
	if k, ok := block.Handler("kubernetes").(*kubernetes.Kubernetes); ok {
		return kubernetesPlugin{k}
	}
	return kubernetesPlugin{kubernetes.New(nil)}
}

func (k kubernetesPlugin) domain() string {
	for _, zone := range k.Zones {
		if _, reverse := arpa.ParseZone(zone); !reverse {
			return zone
		}
	}
	return defaultDomain
}

// exposed returns a test of whether the plugin serves a Service, so that podptr reveals none that it hides.
//
// Label filters can be learnt only from the plugin's caches. Those are empty after a reload and up
// to a minute behind after an outage, so they are asked only if there is such a filter.
func (k kubernetesPlugin) exposed() func(namespace, service string) bool {
	if k.APIConn == nil {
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
func (k kubernetesPlugin) hasSelector(name string) bool {
	opts := reflect.ValueOf(k.Kubernetes).Elem().FieldByName("opts")
	if opts.Kind() != reflect.Struct {
		return true
	}
	selector := opts.FieldByName(name)
	return !selector.IsValid() || !selector.IsZero()
}
