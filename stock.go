package podptr

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/kubernetes"
	"github.com/coredns/coredns/plugin/kubernetes/object"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// stock is the kubernetes plugin of our server block, from which defaults and filters come.
type stock struct{ k *kubernetes.Kubernetes }

// stockIn stands in an unconfigured plugin if the block has none.
func stockIn(block *dnsserver.Config) stock {
	if k, ok := block.Handler("kubernetes").(*kubernetes.Kubernetes); ok {
		return stock{k}
	}
	return stock{kubernetes.New(nil)}
}

func (s stock) domain() string {
	for _, zone := range s.k.Zones {
		if _, reverse := parseReverseZone(zone); !reverse {
			return zone
		}
	}
	return defaultDomain
}

func (s stock) api() (*rest.Config, error) {
	if s.k.ClientConfig != nil {
		return s.k.ClientConfig.ClientConfig()
	}
	if len(s.k.APIServerList) > 0 {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{}, &clientcmd.ConfigOverrides{
			ClusterInfo: clientcmdapi.Cluster{Server: s.k.APIServerList[0], CertificateAuthority: s.k.APICertAuth},
			AuthInfo:    clientcmdapi.AuthInfo{ClientCertificate: s.k.APIClientCert, ClientKey: s.k.APIClientKey},
		}).ClientConfig()
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("no API server to watch: outside a pod, set kubeconfig here or in this block's kubernetes plugin: %w", err)
	}
	// The token is read from its file as it rotates. Keeping it would make a reload see another connection.
	config.BearerToken = ""
	return config, nil
}

// exposed returns a test of whether the plugin serves a Service, so that podptr reveals none that it hides.
//
// Label filters can be learnt only from the plugin's caches. Those are empty after a reload and up
// to a minute behind after an outage, so they are asked only if there is such a filter.
func (s stock) exposed() func(namespace, service string) bool {
	if s.k.APIConn == nil {
		return func(string, string) bool { return true }
	}
	byService, byNamespace := s.hasSelector("labelSelector"), s.hasSelector("namespaceLabelSelector")
	return func(namespace, service string) bool {
		if _, listed := s.k.Namespaces[namespace]; len(s.k.Namespaces) > 0 && !listed {
			return false
		}
		if byNamespace {
			if _, err := s.k.APIConn.GetNamespaceByName(namespace); err != nil {
				return false
			}
		}
		return !byService || len(s.k.APIConn.SvcIndex(object.ServiceKey(service, namespace))) > 0
	}
}

// hasSelector looks at an unexported option. Where a CoreDNS release has moved it, the answer is
// yes, which is slower but reveals nothing.
func (s stock) hasSelector(name string) bool {
	opts := reflect.ValueOf(s.k).Elem().FieldByName("opts")
	if opts.Kind() != reflect.Struct {
		return true
	}
	selector := opts.FieldByName(name)
	return !selector.IsValid() || !selector.IsZero()
}

// chainWarnings names what in a block's chain of plugins defeats podptr.
func chainWarnings(chain []plugin.Handler) []string {
	var warnings, ahead []string
	position := slices.IndexFunc(chain, func(h plugin.Handler) bool { return h.Name() == pluginName })
	for i, h := range chain {
		switch name := h.Name(); {
		case name == "dnssec":
			warnings = append(warnings, "This server block has dnssec, which does not sign podptr's answers: validating resolvers will reject them")
		case i < position && (name == "cache" || name == "kubernetes"):
			ahead = append(ahead, name)
		}
	}
	if len(ahead) > 0 {
		warnings = append(warnings, fmt.Sprintf("Compiled in behind %s, which can hide a new member: move podptr directly before cache in plugin.cfg and rebuild",
			strings.Join(ahead, " and ")))
	}
	return warnings
}
