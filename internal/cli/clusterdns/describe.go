// Package clusterdns reads a cluster's DNS into plain data, which all commands go by. What that data
// means is for package advice to say. It questions pods through the API server, so that it works from outside the cluster.
//
// [ReadObjects] is the cheap read, of only what a command writes. [Describe] is the full one.
package clusterdns

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/kube"
)

// DefaultDomain is the cluster domain of nearly every cluster.
const DefaultDomain = "cluster.local"

// DNS is what could be learnt about a cluster's DNS.
type DNS struct {
	kube.CommandLine
	Where Where
	// Cluster is cluster DNS. If it is nil, ClusterErr says why.
	Cluster    *Server
	ClusterErr error
	// Standalone is the podptr that runs beside it, or nil if the user can see none.
	Standalone *Server
	// Servers are these two, and all that [Describer.ReadRoute] has come upon.
	Servers []*Server
	// Pods is set by [Describer.ListPods].
	Pods *Pods

	standaloneNamed bool // by Where
}

// A Describer reads a cluster's DNS. It is not for concurrent use.
type Describer struct {
	DNS
	cluster  kube.Cluster
	services []corev1.Service // of the whole cluster, once they have been needed
}

// Describe reads cluster DNS, which where selects as in [FindService], and any standalone podptr.
// where may also select the standalone. What cannot be read is left out, with its error in its place.
func Describe(ctx context.Context, cluster kube.Cluster, where Where) *Describer {
	d := &Describer{DNS: DNS{CommandLine: cluster.CommandLine, Where: where}, cluster: cluster}
	svc, err := FindService(ctx, cluster.Client, where)
	standalone := svc
	if d.standaloneNamed = err == nil && IsStandalone(svc); d.standaloneNamed {
		svc, err = FindService(ctx, cluster.Client, Where{})
	} else {
		standalone = findStandalone(ctx, cluster.Client)
	}
	if standalone != nil {
		d.Standalone, _ = d.describe(ctx, standalone) // one whose pods may not be listed is as good as unseen
	}
	if d.ClusterErr = err; err == nil {
		d.Cluster, d.ClusterErr = d.describe(ctx, svc)
	}
	d.readAccount(ctx, d.Cluster)
	return d
}

// Subject returns the server that a command is about: the one that the user has named; or else
// cluster DNS, unless only a standalone has podptr. If it is nil, ClusterErr says why.
func (d *DNS) Subject() *Server {
	named := d.Where != Where{}
	inCluster := d.Cluster != nil && (d.Cluster.MeantToHavePodptr() || d.Cluster.Objects.OriginalIsSetAside())
	if d.Standalone != nil && (d.standaloneNamed || !named && !inCluster) {
		return d.Standalone
	}
	return d.Cluster
}

// Domain returns the cluster domain without its final dot, or "" if no Corefile shows it.
func (d *DNS) Domain() string {
	for _, s := range []*Server{d.Cluster, d.Standalone} {
		if f := s.Corefile(); f != nil {
			return strings.TrimSuffix(f.Domain(), ".")
		}
	}
	return ""
}

// ServerAt returns the one of Servers that is among servers, which are written as for [Addresses], or nil.
func (d *DNS) ServerAt(servers ...string) *Server {
	if i := slices.IndexFunc(d.Servers, func(s *Server) bool { return s.Is(servers...) }); i >= 0 {
		return d.Servers[i]
	}
	return nil
}

// ServerAsked returns the server of a pod whose [Nameserver] this is, or nil if it is not among Servers.
func (d *DNS) ServerAsked(nameserver string) *Server {
	if nameserver == "" {
		return d.Cluster
	}
	return d.ServerAt(nameserver)
}

// ReadRoute adds to Servers those that get a query about addr from a pod whose [Nameserver] this is.
func (d *Describer) ReadRoute(ctx context.Context, nameserver string, addr netip.Addr) {
	d.readServerAt(ctx, nameserver)
	if f := d.ServerAsked(nameserver).Corefile(); f != nil && addr.IsValid() {
		d.readServerAt(ctx, f.ReverseRoute(addr).Upstreams...)
	}
}

func (d *Describer) readServerAt(ctx context.Context, servers ...string) {
	addrs := Addresses(servers...)
	if len(addrs) == 0 || d.ServerAt(servers...) != nil {
		return
	}
	services := d.allServices(ctx)
	if i := slices.IndexFunc(services, func(svc corev1.Service) bool { return len(svc.Spec.Selector) > 0 && hasAddress(&svc, addrs) }); i >= 0 {
		_, _ = d.describe(ctx, &services[i]) // as for a server outside the cluster, whose state is unknown too
	}
}

// allServices returns none if the user may not list them.
func (d *Describer) allServices(ctx context.Context) []corev1.Service {
	if d.services == nil {
		if list, err := d.cluster.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{}); err == nil {
			d.services = list.Items
		}
	}
	return d.services
}

// IsNoService reports whether ReadRoute has listed all Services, and none has the address of a nameserver.
func (d *Describer) IsNoService(nameserver string) bool {
	return d.services != nil && !slices.ContainsFunc(d.services, func(svc corev1.Service) bool { return hasAddress(&svc, Addresses(nameserver)) })
}

func hasAddress(svc *corev1.Service, addrs []netip.Addr) bool {
	return slices.ContainsFunc(Addresses(append(slices.Clone(svc.Spec.ClusterIPs), svc.Spec.ClusterIP)...), func(addr netip.Addr) bool { return slices.Contains(addrs, addr) })
}

// Addresses returns the IP addresses among servers, which are written as in resolv.conf or for the forward plugin.
func Addresses(servers ...string) (addrs []netip.Addr) {
	for _, server := range servers {
		server = strings.TrimPrefix(server, "dns://")
		if withPort, err := netip.ParseAddrPort(server); err == nil {
			addrs = append(addrs, withPort.Addr())
		} else if addr, err := netip.ParseAddr(server); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// SomePodAddress returns that of a DNS pod, or the zero Addr.
func (d *DNS) SomePodAddress() netip.Addr {
	for _, s := range d.Servers {
		if len(s.Addresses) > 0 {
			return s.Addresses[0]
		}
	}
	return netip.Addr{}
}
