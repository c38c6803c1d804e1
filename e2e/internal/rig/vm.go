package rig

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// vmMember is the first member that is added to a seed.
const vmMember = "member-1"

// VMSource is the address from which the member of [OnAVM] dials: the pods' gateway, which is near them and no pod's.
func VMSource(cluster *lab.Cluster) string {
	return netip.MustParsePrefix(cluster.Nodes[0].PodCIDRs[0]).Addr().Next().String()
}

// OnAVM puts an etcd's first new member on the host's network, where it stands for one on a VM.
// Its certificate passes if the upstream resolver has a PTR below example.net for [VMSource].
func OnAVM(tb testing.TB) lab.EtcdOptions {
	tb.Helper()
	addr := NewAddress(tb)
	return lab.EtcdOptions{
		SANs: []string{memberName(tb, "*"), "*.example.net"},
		EditPod: func(pod *corev1.PodSpec) {
			pod.HostAliases = []corev1.HostAlias{{IP: addr, Hostnames: []string{memberName(tb, vmMember)}}}
			if pod.Hostname == lab.EtcdSeed {
				return
			}
			pod.HostNetwork = true
			for i, arg := range pod.Containers[0].Args {
				pod.Containers[0].Args[i] = strings.ReplaceAll(arg, "0.0.0.0", addr) // other tests have such members too
			}
		},
	}
}

// OnAVMWithExactNames is [OnAVM] with a certificate that needs no PTR, and has no wildcard.
// It lists the names of other members before the one that leads to [VMSource].
func OnAVMWithExactNames(tb testing.TB, cluster *lab.Cluster, others ...string) lab.EtcdOptions {
	tb.Helper()
	options := OnAVM(tb)
	options.SANs = nil
	for _, member := range slices.Concat([]string{lab.EtcdSeed}, others, []string{vmMember}) {
		options.SANs = append(options.SANs, memberName(tb, member))
	}
	// "pods insecure" gives any address a name that has no PTR.
	options.SANs = append(options.SANs, strings.ReplaceAll(VMSource(cluster), ".", "-")+".default.pod.cluster.local")
	return options
}

func memberName(tb testing.TB, member string) string {
	tb.Helper()
	return member + "." + lab.EtcdService + "." + Namespace(tb) + ".svc.cluster.local"
}
