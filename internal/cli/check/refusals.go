package check

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/check/etcdlog"
)

// source is the kind of owner that a refused address has.
type source string

const (
	sourceMember  source = "member"
	sourcePod     source = "pod" // one that is not a member, or has finished
	sourceNode    source = "node"
	sourceSidecar source = "sidecar"
	sourceUnknown source = "unknown"
)

// A refusal is an address in the log, traced to its owner.
type refusal struct {
	Address netip.Addr `json:"address"`
	Count   int        `json:"count"`
	Source  source     `json:"source"`
	Name    string     `json:"name"` // of the pod or node

	logged etcdlog.Refusal
	pod    *corev1.Pod // for sourcePod
}

// traceRefusals finds the owner of each address. The pods are those of the Service's namespace.
func (in *inquiry) traceRefusals(ctx context.Context, client kubernetes.Interface, logged []etcdlog.Refusal, pods []corev1.Pod) {
	nodes := sync.OnceValue(func() map[netip.Addr]string { return in.nodeAddrs(ctx, client, pods) })
	for _, l := range logged {
		r := refusal{Address: l.Addr, Count: l.Count, Source: sourceUnknown, logged: l}
		if m := in.memberAt(r.Address); m != nil {
			r.Source, r.Name = sourceMember, m.pod.Name
		} else if r.Address.IsLoopback() || r.Address == istioIPv6 {
			r.Source = sourceSidecar
		} else if node := nodes()[r.Address]; node != "" {
			r.Source, r.Name = sourceNode, node
		} else if pod := in.podWith(ctx, client, pods, r.Address); pod != nil && pod.Spec.HostNetwork {
			r.Source, r.Name = sourceNode, pod.Spec.NodeName
		} else if pod != nil {
			r.Source, r.Name, r.pod = sourcePod, pod.Namespace+"/"+pod.Name, pod
		}
		in.refusals = append(in.refusals, r)
	}
}

// The addresses from which Istio's sidecar passes connections on.
var (
	istioIPv4 = netip.MustParseAddr("127.0.0.6")
	istioIPv6 = netip.MustParseAddr("::6")
)

// nodeAddrs maps the addresses from which a node's own traffic comes to its name.
func (in *inquiry) nodeAddrs(ctx context.Context, client kubernetes.Interface, pods []corev1.Pod) map[netip.Addr]string {
	owners := map[netip.Addr]string{}
	own := func(node string, texts ...string) {
		for _, addr := range parseAddrs(texts...) {
			owners[addr] = node
		}
	}
	for _, pod := range pods {
		own(pod.Spec.NodeName, pod.Status.HostIP)
		for _, ip := range pod.Status.HostIPs {
			own(pod.Spec.NodeName, ip.IP)
		}
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		in.note("Only the nodes of this namespace's pods are known: %v.", err)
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
func (in *inquiry) podWith(ctx context.Context, client kubernetes.Interface, pods []corev1.Pod, addr netip.Addr) *corev1.Pod {
	has := func(pod corev1.Pod) bool { return slices.Contains(podAddrs(&pod), addr) }
	if !slices.ContainsFunc(pods, has) {
		list, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.podIP=" + addr.String()})
		if err != nil {
			in.note("Only the pods of this namespace are known: %v.", err)
			return nil
		}
		pods = list.Items
	}
	if i := slices.IndexFunc(pods, has); i >= 0 {
		return &pods[i]
	}
	return nil
}
