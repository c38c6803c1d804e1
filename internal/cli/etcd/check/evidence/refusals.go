package evidence

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
)

// AddressOwner is the kind of owner that a refused address has. Its values are in the JSON.
type AddressOwner string

// The kinds of owner.
const (
	OwnerMember  AddressOwner = "member"
	OwnerPod     AddressOwner = "pod" // one that is not a member, or has finished
	OwnerNode    AddressOwner = "node"
	OwnerSidecar AddressOwner = "sidecar"
	OwnerUnknown AddressOwner = "unknown"
)

// A Refusal is an address in the log, traced to its owner.
type Refusal struct {
	etcdlog.Refusal
	When   When
	Source AddressOwner
	Owner  string      // the name of the pod or node
	Pod    *corev1.Pod // for OwnerPod
}

// traceRefusals finds the owner of each address.
func (g *gatherer) traceRefusals(ctx context.Context) {
	nodes := sync.OnceValue(func() map[netip.Addr]string { return g.nodeAddrs(ctx) })
	for i := range g.Refusals {
		r := &g.Refusals[i]
		if m := g.MemberAt(r.Addr); m != nil {
			r.Source, r.Owner = OwnerMember, m.Pod.Name
		} else if r.Addr.IsLoopback() || r.Addr == istioIPv6 {
			r.Source = OwnerSidecar
		} else if node := nodes()[r.Addr]; node != "" {
			r.Source, r.Owner = OwnerNode, node
		} else if pod := g.podWith(ctx, r.Addr); pod == nil {
			r.Source = OwnerUnknown
		} else if pod.Spec.HostNetwork {
			r.Source, r.Owner = OwnerNode, pod.Spec.NodeName
		} else {
			r.Source, r.Owner, r.Pod = OwnerPod, pod.Namespace+"/"+pod.Name, pod
		}
	}
}

// istioIPv6 is the address from which Istio's sidecar passes connections on. Its IPv4 address is a loopback one.
var istioIPv6 = netip.MustParseAddr("::6")

// nodeAddrs maps the addresses from which a node's own traffic comes to its name.
func (g *gatherer) nodeAddrs(ctx context.Context) map[netip.Addr]string {
	owners := map[netip.Addr]string{}
	own := func(node string, texts ...string) {
		for _, addr := range parseAddrs(texts...) {
			owners[addr] = node
		}
	}
	for _, pod := range slices.Concat(g.pods, g.namespacePods[g.Service.Namespace]) {
		own(pod.Spec.NodeName, pod.Status.HostIP)
		for _, ip := range pod.Status.HostIPs {
			own(pod.Spec.NodeName, ip.IP)
		}
	}
	nodes, err := g.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		g.note("Only the nodes of this namespace's pods are known: %v.", err)
		return owners
	}
	for _, node := range nodes.Items {
		for _, address := range node.Status.Addresses {
			own(node.Name, address.Address)
		}
	}
	return owners
}

// podWith returns the pod that has addr, or had it until it finished, or nil.
func (g *gatherer) podWith(ctx context.Context, addr netip.Addr) *corev1.Pod {
	pods := slices.Concat(g.pods, g.namespacePods[g.Service.Namespace])
	has := func(pod corev1.Pod) bool { return slices.Contains(podAddrs(&pod), addr) }
	if !slices.ContainsFunc(pods, has) {
		list, err := g.cluster.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.podIP=" + addr.String()})
		if err != nil {
			g.note("Only the pods of this namespace are known: %v.", err)
			return nil
		}
		pods = list.Items
	}
	if i := slices.IndexFunc(pods, has); i >= 0 {
		return &pods[i]
	}
	return nil
}
