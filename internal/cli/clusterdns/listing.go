package clusterdns

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podptr/podptr/internal/membership"
)

// Pods is what the routes to a standalone need to know of all pods.
type Pods struct {
	// Samples has one pod's address for each /24 or /112 that has any, in order. Finished
	// pods count, since a member that was refused may be the only one in its range.
	Samples []netip.Addr
	// Clients are the pods that ask the standalone. AskAnotherFirst have it in their dnsConfig, but behind another server.
	Clients, AskAnotherFirst []types.NamespacedName
	// ByNameserver has the running pods that ask another server than cluster DNS.
	ByNameserver map[string][]types.NamespacedName
	// EtcdMembers has the members of each etcd Service.
	EtcdMembers map[types.NamespacedName][]*corev1.Pod
}

// Naming returns all pods that have the standalone in their dnsConfig.
func (p *Pods) Naming() []types.NamespacedName { return slices.Concat(p.Clients, p.AskAnotherFirst) }

// listPods fetches every pod.
func (l *loader) listPods(ctx context.Context) Part[*Pods] {
	pods := &Pods{ByNameserver: map[string][]types.NamespacedName{}, EtcdMembers: map[types.NamespacedName][]*corev1.Pod{}}
	samples, standalone := map[netip.Prefix]netip.Addr{}, l.Standalone.Value()
	services := map[types.NamespacedName]*corev1.Service{}
	for _, svc := range l.services().Value() {
		services[types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}] = &svc
	}
	err := eachPod(ctx, l.cluster.Client, "", func(pod *corev1.Pod) {
		addrs := OwnAddresses(pod)
		for _, addr := range addrs {
			samples[prefixOf(addr, 24, 112)] = addr
		}
		name, nameserver := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, Nameserver(&pod.Spec)
		if membership.OfPod(pod) == membership.Finished {
			return
		}
		if standalone.Is(nameserver) {
			pods.Clients = append(pods.Clients, name)
		} else if pod.Spec.DNSConfig != nil && standalone.Is(pod.Spec.DNSConfig.Nameservers...) {
			pods.AskAnotherFirst = append(pods.AskAnotherFirst, name)
		}
		if asked := ClientOf(pod).Nameserver; asked != "" {
			pods.ByNameserver[asked] = append(pods.ByNameserver[asked], name)
		}
		name.Name = pod.Spec.Subdomain
		if svc := services[name]; svc != nil && IsEtcdMember(pod, svc) {
			pods.EtcdMembers[name] = append(pods.EtcdMembers[name], pod.DeepCopy()) // a copy, so that the rest of its page can go
		}
	})
	pods.Samples = slices.SortedFunc(maps.Values(samples), netip.Addr.Compare)
	return partOf(l, pods, err)
}

// listedClients returns those whose routes are needed to judge the listed pods.
func (l *loader) listedClients() (clients []Client) {
	for _, addr := range l.OnePerZone() {
		clients = append(clients, Client{Addr: addr})
	}
	if pods, listed := l.Pods.Get(); listed {
		for _, nameserver := range slices.Sorted(maps.Keys(pods.ByNameserver)) {
			clients = append(clients, Client{Nameserver: nameserver})
		}
		for _, members := range pods.EtcdMembers {
			for _, pod := range members {
				clients = append(clients, ClientOf(pod))
			}
		}
	}
	return clients
}

// IsEtcdMember reports whether pod is a member of svc, and either has etcd's peer port.
func IsEtcdMember(pod *corev1.Pod, svc *corev1.Service) bool {
	return membership.Check(pod, svc) == membership.Member && (membership.ServiceHasEtcdPort(svc) || membership.PodHasEtcdPort(pod))
}

// RangeOf returns the /16 or /48 around a pod's address, which the plugin too takes for the pod network.
// The nodes' podCIDRs would be exact, but are absent or wrong under many network plugins.
func RangeOf(addr netip.Addr) netip.Prefix { return prefixOf(addr, 16, 48) }

func prefixOf(addr netip.Addr, bits4, bits6 int) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, bits4).Masked()
	}
	return netip.PrefixFrom(addr, bits6).Masked()
}
