package clusterdns

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/membership"
)

// Pods is what the routes to a standalone need to know of all pods.
type Pods struct {
	// Samples has one pod's address for each /24 or /112 that has any, in order. Finished
	// pods count, since a member that was refused may be the only one in its range.
	Samples []netip.Addr
	// Clients are the pods that ask the standalone. Listers have it in their dnsConfig, but ask another server first.
	Clients, Listers []types.NamespacedName
	// Etcd has each etcd Service once for every nameserver that its members ask.
	Etcd []EtcdPods
}

// EtcdPods are the members of one etcd Service that have the same [Nameserver].
type EtcdPods struct {
	Service    types.NamespacedName
	Nameserver string
	Addr       netip.Addr // of one of them
}

// ListPods fetches every pod, sets Pods, and reads the routes of the pods that it finds.
func (d *Describer) ListPods(ctx context.Context) error {
	pods, samples := &Pods{}, map[netip.Prefix]netip.Addr{}
	services := map[types.NamespacedName]*corev1.Service{}
	for _, svc := range d.allServices(ctx) {
		services[types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}] = &svc
	}
	err := eachPod(ctx, d.cluster.Client, "", func(pod *corev1.Pod) {
		addrs := OwnAddresses(pod)
		for _, addr := range addrs {
			samples[prefixOf(addr, 24, 112)] = addr
		}
		name, nameserver := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, Nameserver(&pod.Spec)
		switch {
		case membership.OfPod(pod) == membership.Finished:
		case d.Standalone.Is(nameserver):
			pods.Clients = append(pods.Clients, name)
		case pod.Spec.DNSConfig != nil && d.Standalone.Is(pod.Spec.DNSConfig.Nameservers...):
			pods.Listers = append(pods.Listers, name)
		}
		name.Name = pod.Spec.Subdomain
		svc := services[name]
		isEtcd := svc != nil && membership.Check(pod, svc) == membership.Member && (membership.ServiceHasEtcdPort(svc) || membership.PodHasEtcdPort(pod))
		if isEtcd && len(addrs) > 0 && !slices.ContainsFunc(pods.Etcd, func(e EtcdPods) bool { return e.Service == name && e.Nameserver == nameserver }) {
			pods.Etcd = append(pods.Etcd, EtcdPods{name, nameserver, addrs[0]})
		}
	})
	if err != nil {
		return err
	}
	pods.Samples = slices.SortedFunc(maps.Values(samples), netip.Addr.Compare)
	d.Pods = pods
	for _, addr := range d.OnePerZone() {
		d.ReadRoute(ctx, "", addr)
	}
	for _, e := range pods.Etcd {
		d.ReadRoute(ctx, e.Nameserver, e.Addr)
	}
	return nil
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

// ZoneOf returns what the Corefile of cluster DNS does with a PTR query for addr. It is zero if that cannot be read.
func (d *DNS) ZoneOf(addr netip.Addr) corefile.Route {
	if f := d.Cluster.Corefile(); f != nil {
		return f.ReverseRoute(addr)
	}
	return corefile.Route{}
}

// OnePerZone returns one of the pods' samples for each range and, within it, each zone of cluster DNS's Corefile.
func (d *DNS) OnePerZone() []netip.Addr {
	return slices.CompactFunc(slices.Clone(d.Pods.Samples), func(a, b netip.Addr) bool { return RangeOf(a) == RangeOf(b) && d.ZoneOf(a).Zone == d.ZoneOf(b).Zone })
}

// WorkloadResources are those that have a pod template, written as for kubectl.
var WorkloadResources = []string{"deployments.apps", "statefulsets.apps", "daemonsets.apps", "replicasets.apps", "cronjobs.batch", "jobs.batch", "replicationcontrollers"}

// WorkloadsNaming returns those whose next pod would have the standalone in its dnsConfig, each as "KIND NAMESPACE/NAME".
func (d *Describer) WorkloadsNaming(ctx context.Context) (names []string, err error) {
	for _, resource := range WorkloadResources {
		api := d.cluster.Dynamic.Resource(schema.ParseGroupResource(resource).WithVersion("v1"))
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return api.List(ctx, options)
		})
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			if w := item.(*unstructured.Unstructured); d.Standalone.Is(nextPodsNameservers(w)...) {
				names = append(names, fmt.Sprintf("%s %s/%s", w.GetKind(), w.GetNamespace(), w.GetName()))
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource, err)
		}
	}
	return names, nil
}

func nextPodsNameservers(workload *unstructured.Unstructured) []string {
	path := "spec.template.spec.dnsConfig.nameservers"
	switch workload.GetKind() {
	case "CronJob":
		path = "spec.jobTemplate." + path
	case "ReplicaSet": // a Deployment keeps its old ones
		if metav1.GetControllerOf(workload) != nil {
			return nil
		}
	case "Job": // one that has begun has pods, or has finished
		if suspended, _, _ := unstructured.NestedBool(workload.Object, "spec", "suspend"); !suspended {
			return nil
		}
	}
	nameservers, _, _ := unstructured.NestedStringSlice(workload.Object, strings.Split(path, ".")...) // the API server has checked the type
	return nameservers
}
