package check

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// mustJoin allows for a refusal in the seed's log, since the command's probe leaves one there.
func mustJoin(t *testing.T, etcd *rig.Etcd, edits ...func(*corev1.PodSpec)) {
	t.Helper()
	result, err := etcd.Join(t.Context(), edits...)
	rig.Check(t, err)
	if !result.Joined {
		t.Fatal(result.Err())
	}
}

// The miss that has killed the member is still cached when the command runs.
func TestJoinerThatHasJustLostTheRace(t *testing.T) {
	t.Parallel()
	late := rig.Late{API: rig.NewAPIProxy(t, cluster, nil)}
	dns := startDNS(t, "just-lost", only(corefile(kubernetesPlugin, "cache 30")), late.API.Env()...)
	etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Nameserver: dns.addr})
	late.MustBeRefused(etcd)
	check(t, etcd.Namespace, "error:podptr-missing").Says("again. It never restarts")
}

// The wildcard is short, so a member passes only once the Service's own name resolves to it. etcd asks for that
// name as soon as it has the PTR, which is usually a few milliseconds before the EndpointSlice has the member.
func TestJoinerThatOnlyTheServicesNameMatches(t *testing.T) {
	t.Parallel()
	const namespace = "service-name"
	api := rig.NewAPIProxy(t, cluster, nil)
	dns := startDNS(t, namespace, only(withOptions()), api.Env()...)
	start := func(sans ...string) (*rig.Etcd, *rig.Withheld) {
		domain := "etcd." + namespace + ".svc"
		etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: namespace, Nameserver: dns.addr, Domain: domain, SANs: append(sans, domain, "*."+domain)})
		isJoiner := rig.AddressOf(namespace, etcd.NextMember())
		return etcd, api.Withhold(t, func(r rig.Report) bool { return isJoiner(r) && r.InSlice })
	}
	etcd, slice := start()
	etcd.MustBeRefused(reportEarly)
	slice.Release()
	sans := check(t, namespace, "error:short-wildcard").words(t, remedy.Reissue)

	etcd.Remove()
	etcd, _ = start(sans...)
	etcd.MustJoin(reportEarly)
}

// The hook lasts until the member has joined, and so keeps the kubelet from reporting its address in time.
// It takes a real hook to show that an init container brings the report forward.
func TestLateAddress(t *testing.T) {
	t.Parallel()
	hook := rig.WithHook("sh", "-c", "until wget -q -O - http://127.0.0.1:2379/version; do sleep 1; done")
	for _, namespace := range []string{"init-container", "assume"} {
		t.Run(namespace, func(t *testing.T) {
			t.Parallel()
			dns := startDNS(t, namespace, only(withOptions("wait 500ms"))) // so that the refusal comes soon
			etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: namespace, Nameserver: dns.addr})
			etcd.MustBeRefused(hook)
			r := check(t, namespace, "error:late-address")

			if namespace == "assume" {
				dns.restart(only(r.withStanza(t)))
				mustJoin(t, etcd, hook)
			} else {
				dns.restart(only(withOptions()))
				mustJoin(t, etcd, hook, user.Paste(t, r.take(t, remedy.AddInitContainer)))
			}

			// The refused member is gone, and its address is nobody's.
			r = run(t, user.Kubectl(t, "logs", "--namespace="+namespace, lab.EtcdSeed), "etcd", "-n", namespace, "--log=-")
			if r.Code != 0 || len(r.Refusals) != 1 || strings.Contains(r.Output, "skip-client-san") {
				t.Error("want the refusal, exit code 0, and no advice to skip the check")
			}
		})
	}
}

// rewriteSource makes connections to the seed's peer port come from another address, until undo is called.
func rewriteSource(t *testing.T, namespace, source string) (undo func()) {
	t.Helper()
	seed := user.Kubectl(t, "get", "pod", lab.EtcdSeed, "--namespace="+namespace, "--output=jsonpath={.status.podIP}")
	_, err := lab.Run(t.Context(), "nft", fmt.Sprintf(
		"table ip %s { chain nat { type nat hook postrouting priority srcnat; ip daddr %s tcp dport 2380 snat to %s; }; }", namespace, seed, source))
	rig.Check(t, err)
	return func() {
		_, err := lab.Run(t.Context(), "nft", "delete table ip "+namespace)
		rig.Check(t, err)
	}
}

func (r report) mustBlameNode(t *testing.T, node, address string) {
	t.Helper()
	if len(r.Refusals) != 1 || r.Refusals[0].Address != address || r.Refusals[0].Name != node {
		t.Errorf("refusals are %+v, want one of %s at %s", r.Refusals, node, address)
	}
}

// Each release writes its refusals differently, so this also holds the log's reader to real logs.
func TestSourceNAT(t *testing.T) {
	t.Parallel()
	for _, version := range []lab.EtcdVersion{lab.Etcd32, lab.Etcd34, lab.Etcd37} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			namespace := "nat-" + strings.ReplaceAll(string(version), ".", "-")
			etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: namespace, Version: version})
			defer rewriteSource(t, namespace, lab.NodeIPv4)()
			etcd.MustBeRefused()
			check(t, namespace, "error:source-rewritten "+noPodptr).mustBlameNode(t, lab.NodeName, lab.NodeIPv4)
		})
	}
}

// The node shows no address, so only its pod on the host network can tell whose the refused one is.
func TestAddressOfAHostNetworkPod(t *testing.T) {
	t.Parallel()
	const namespace, node, address = "host-network", "elsewhere", "10.98.0.7"
	ctx, core := t.Context(), cluster.Client.CoreV1()
	etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: namespace, Nameserver: startDNS(t, namespace, only(withOptions())).addr})
	_, err := core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: corev1.NodeSpec{Unschedulable: true}}, metav1.CreateOptions{})
	rig.Check(t, err)
	agent, err := core.Pods(metav1.NamespaceSystem).Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Spec: corev1.PodSpec{
		NodeName: node, HostNetwork: true, Containers: []corev1.Container{{Name: "agent", Image: dnsImage}},
	}}, metav1.CreateOptions{})
	rig.Check(t, err)
	user.Kubectl(t, "patch", "pod", agent.Name, "--namespace="+agent.Namespace, "--subresource=status", "--type=merge",
		fmt.Sprintf(`--patch={"status": {"podIP": %[1]q, "podIPs": [{"ip": %[1]q}]}}`, address))

	stopRewriting := rewriteSource(t, namespace, address)
	etcd.MustBeRefused()
	check(t, namespace, "error:source-rewritten").mustBlameNode(t, node, address)

	stopRewriting()
	mustJoin(t, etcd, reportEarly)
}
