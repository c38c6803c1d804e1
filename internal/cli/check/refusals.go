package check

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/check/etcdlog"
	"github.com/podptr/podptr/internal/cli/check/peer"
	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/membership"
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

	reason membership.Reason // why a pod is no member
}

// traceRefusals finds the owner of each address. The pods are those of the Service's namespace.
func (in *inquiry) traceRefusals(ctx context.Context, c connect.Cluster, log etcdlog.Summary, pods []corev1.Pod) {
	if log.Empty {
		in.note("The log is empty.")
		return
	}
	if log.Overflow {
		in.note("Only the first %d addresses in the log are shown.", etcdlog.MaxAddresses)
	}
	if log.Others > 0 {
		in.note("The log has %s rejected for other reasons than the source address, the first with: %s", plural(log.Others, "connection"), log.FirstOther)
	}
	if len(log.Refusals) == 0 {
		in.note("The log has no refusal of a source address. Those are logged by the member that accepts a connection, not by the one that exits.")
		return
	}
	nodes := in.nodeAddrs(ctx, c, pods)
	for _, logged := range log.Refusals {
		r := refusal{Address: logged.Addr, Count: logged.Count}
		i := slices.IndexFunc(in.members, func(m *member) bool { return slices.Contains(podAddrs(m.pod), r.Address) })
		switch {
		case i >= 0:
			r.Source, r.Name = sourceMember, in.members[i].pod.Name
		case r.Address.IsLoopback() || r.Address == istioIPv6:
			r.Source = sourceSidecar
		case nodes[r.Address] != "":
			r.Source, r.Name = sourceNode, nodes[r.Address]
		default:
			r.Source = sourceUnknown
			if pod := in.podWith(ctx, c, pods, r.Address); pod != nil {
				r.Source, r.Name, r.reason = sourcePod, pod.Namespace+"/"+pod.Name, membership.Check(pod, in.service)
			}
		}
		in.refusals = append(in.refusals, r)
	}
}

// istioIPv6 is the counterpart of Istio's 127.0.0.6.
var istioIPv6 = netip.MustParseAddr("::6")

// nodeAddrs maps the addresses from which a node's own traffic comes to its name.
func (in *inquiry) nodeAddrs(ctx context.Context, c connect.Cluster, pods []corev1.Pod) map[netip.Addr]string {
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
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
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
func (in *inquiry) podWith(ctx context.Context, c connect.Cluster, pods []corev1.Pod, addr netip.Addr) *corev1.Pod {
	has := func(pod corev1.Pod) bool { return slices.Contains(podAddrs(&pod), addr) }
	if !slices.ContainsFunc(pods, has) {
		list, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.podIP=" + addr.String()})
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

// diagnoseRefusals explains the addresses that are not the members', which have findings of their own.
func (d *diagnosis) diagnoseRefusals() {
	const skip = "Have etcd trust any certificate from its CA, whatever the address, with this flag on every member:\n" +
		"  --peer-skip-client-san-verification\n" +
		"Before etcd 3.6 it is --experimental-peer-skip-client-san-verification."
	for _, r := range d.refusals {
		f := Finding{Code: codeSourceRewritten, Severity: errorIf(!d.nowAccepts(r.Address))}
		evidence := fmt.Sprintf("%s was refused %s", r.Address, plural(r.Count, "time"))
		switch r.Source {
		case sourceMember:
			continue
		case sourcePod:
			if r.reason == membership.Finished {
				continue // a member that exited, most likely over this very refusal
			}
			f = Finding{
				Code: codeNotAMember, Severity: severityWarning,
				Message: "The log has refusals of a pod outside this Service.",
				Fix:     "If it is meant to be a peer, check its own Service. If it is a client, point it at the client port. It may also have taken over the address of a pod since deleted.",
			}
			evidence += ", and belongs to pod " + r.Name
		case sourceNode:
			f.Message = "Connections reach etcd from a node's address: source NAT hides the peer, and DNS cannot fix that."
			f.Fix = "Exempt traffic between pods from masquerading (the CNI's or ip-masq-agent's non-masquerade CIDRs, kube-proxy's masqueradeAll), " +
				"and let peers dial each other by the headless Service, not through a cluster IP, node port or load balancer.\nOr: " + skip
			evidence += ", and belongs to node " + r.Name
		case sourceSidecar:
			f.Message = "Connections reach etcd from a proxy inside its pod, which hides the peer, and DNS cannot fix that."
			f.Fix = "Take the peer port out of the mesh. For Istio, annotate the pods with:\n" +
				"  traffic.sidecar.istio.io/excludeInboundPorts: \"2380\"\n" +
				"  traffic.sidecar.istio.io/excludeOutboundPorts: \"2380\"\nOr: " + skip
		case sourceUnknown:
			f.Message = "Connections reach etcd from an address that is no pod's, such as a tunnel's or gateway's, and DNS cannot fix that."
			f.Fix = "If a pod since deleted had the address, check again with a recent log (kubectl logs --since=5m). " +
				"Otherwise exempt traffic between pods from masquerading.\nOr: " + skip
		}
		d.add(f, nil, evidence)
	}
}

// nowAccepts reports whether the refusal of addr has been mended since, in a way that needs no DNS.
func (d *diagnosis) nowAccepts(addr netip.Addr) bool {
	return d.skipsSANCheck() || !slices.ContainsFunc(d.members, func(m *member) bool {
		if m.dialling == nil {
			return true
		}
		_, ok := peer.Match(m.dialling.Certificate, addr, nil, func(string) []netip.Addr { return nil })
		return !ok
	})
}
