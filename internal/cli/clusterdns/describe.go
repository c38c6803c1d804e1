// Package clusterdns is the one description of a cluster's DNS that all commands go by: which pods serve
// it, by which route a pod's reverse query reaches podptr, who manages that, and what would change it.
// It questions pods through the API server, so that it works from outside the cluster.
package clusterdns

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/cmdutil"
)

// DefaultDomain is the cluster domain of nearly every cluster.
const DefaultDomain = "cluster.local"

// DNS is what could be learnt about a cluster's DNS. It is plain data.
type DNS struct {
	cmdutil.CommandLine
	// Cluster is cluster DNS. If it is nil, ClusterErr says why.
	Cluster    *Server
	ClusterErr error
	// Standalone is the podptr that runs beside it, or nil if the user can see none.
	Standalone *Server
	// Pods is set by [Describer.ListPods].
	Pods *Pods
}

// A Describer reads a cluster's DNS. It is not for concurrent use.
type Describer struct {
	DNS
	cluster  cmdutil.Cluster
	servers  []*Server        // all that have been described
	services []corev1.Service // of the whole cluster, once an address has been looked for
}

// Describe reads cluster DNS, which namespace and name select as in [FindService], and any standalone podptr.
// They may also select the standalone. What cannot be read is left out, with its error in its place.
func Describe(ctx context.Context, cluster cmdutil.Cluster, namespace, name string) *Describer {
	d := &Describer{DNS: DNS{CommandLine: cluster.CommandLine}, cluster: cluster}
	svc, err := FindService(ctx, cluster.Client, namespace, name)
	standalone := svc
	if err == nil && IsStandalone(svc) {
		svc, err = FindService(ctx, cluster.Client, "", "")
	} else {
		standalone = FindStandalone(ctx, cluster.Client)
	}
	if standalone != nil {
		d.Standalone, _ = d.describe(ctx, standalone) // one whose pods may not be listed is as good as unseen
	}
	if d.ClusterErr = err; err == nil && !IsStandalone(svc) {
		d.Cluster, d.ClusterErr = d.describe(ctx, svc)
	} else if err == nil {
		d.ClusterErr = ErrNoService
	}
	return d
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

// The standalone's Service has this label, whether a command or the manifests made it.
const (
	standaloneKey = "app.kubernetes.io/name"
	// StandaloneName is that of its namespace, and of each of its objects.
	StandaloneName = "podptr"
)

// IsStandalone reports whether svc is that of a podptr beside cluster DNS.
func IsStandalone(svc *corev1.Service) bool {
	return svc.Labels[standaloneKey] == StandaloneName && ServesDNS(svc)
}

// FindStandalone returns the standalone's Service, or nil if the user can see none.
func FindStandalone(ctx context.Context, client kubernetes.Interface) *corev1.Service {
	for _, namespace := range []string{StandaloneName, metav1.NamespaceAll} {
		list, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{LabelSelector: standaloneKey + "=" + StandaloneName})
		if err != nil {
			continue
		}
		if i := slices.IndexFunc(list.Items, func(svc corev1.Service) bool { return IsStandalone(&svc) }); i >= 0 {
			return &list.Items[i]
		}
	}
	return nil
}

// ServerAt returns the Service with pods that has one of the addresses, or nil if there is none or it cannot be read.
func (d *Describer) ServerAt(ctx context.Context, addrs []netip.Addr) *Server {
	if i := slices.IndexFunc(d.servers, func(s *Server) bool { return hasAddress(s.Service, addrs) }); i >= 0 {
		return d.servers[i]
	}
	if d.services == nil && len(addrs) > 0 {
		if list, err := d.cluster.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{}); err == nil {
			d.services = list.Items
		}
	}
	i := slices.IndexFunc(d.services, func(svc corev1.Service) bool { return len(svc.Spec.Selector) > 0 && hasAddress(&svc, addrs) })
	if i < 0 {
		return nil
	}
	s, _ := d.describe(ctx, &d.services[i]) // as for a server outside the cluster, whose state is unknown too
	return s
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
func (d *Describer) SomePodAddress() netip.Addr {
	for _, s := range d.servers {
		for _, o := range s.Replicas {
			if addrs := OwnAddresses(o.Pod); len(addrs) > 0 {
				return addrs[0]
			}
		}
	}
	return netip.Addr{}
}
