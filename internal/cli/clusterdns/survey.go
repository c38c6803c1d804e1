package clusterdns

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pods is what the routes to a standalone need to know of all pods.
type Pods struct {
	// Samples has one pod's address for each /24 or /112 that has any, in order.
	Samples []netip.Addr
	// Clients are the pods whose dnsConfig names the standalone.
	Clients []types.NamespacedName
}

// ListPods fetches every unfinished pod, once, and sets Pods.
func (d *Describer) ListPods(ctx context.Context) error {
	if d.Pods != nil {
		return nil
	}
	pods, samples := &Pods{}, map[netip.Prefix]netip.Addr{}
	err := EachPod(ctx, d.cluster.Client, metav1.NamespaceAll, "status.phase!=Succeeded,status.phase!=Failed", func(pod *corev1.Pod) {
		for _, addr := range OwnAddresses(pod) {
			samples[prefixOf(addr, 24, 112)] = addr
		}
		if pod.Spec.DNSConfig != nil && d.Standalone.Is(pod.Spec.DNSConfig.Nameservers...) {
			pods.Clients = append(pods.Clients, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
		}
	})
	if err == nil {
		pods.Samples = slices.SortedFunc(maps.Values(samples), netip.Addr.Compare)
		d.Pods = pods
	}
	return err
}

// Ranges returns the [RangeOf] each sample, once.
func (p *Pods) Ranges() (ranges []netip.Prefix) {
	for _, addr := range p.Samples {
		ranges = append(ranges, RangeOf(addr))
	}
	return slices.Compact(ranges)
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
