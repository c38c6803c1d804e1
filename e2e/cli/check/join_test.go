package check

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/internal/cli/remedy"
)

func startSeed(t *testing.T, options lab.EtcdOptions) *lab.Etcd {
	t.Helper()
	etcd, err := cluster.StartEtcd(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, etcd.Close()) })
	return etcd
}

func mustJoin(t *testing.T, etcd *lab.Etcd) {
	t.Helper()
	result, err := etcd.Join(t.Context())
	must(t, err)
	if !result.Joined { // its Refusals would include the line that the command's probe left
		t.Fatal(result.Err())
	}
}

// delayAddress has the kubelet report a pod's address only after a hook of so many seconds.
func delayAddress(pod *corev1.PodSpec, seconds string) {
	pod.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", seconds}}}}
}

// The first run counts, since the miss that has killed the member is still cached then.
func TestJoinerThatHasJustLostTheRace(t *testing.T) {
	t.Parallel()
	const namespace = "just-lost"
	etcd := startSeed(t, lab.EtcdOptions{Namespace: namespace, EditPod: func(pod *corev1.PodSpec) { delayAddress(pod, "2") }})
	must(t, etcd.JoinUntilRefused(t.Context(), lab.RaceTries))
	r := run(t.Context(), "", lab.EtcdService, "-n", namespace)
	if r.exitCode != 1 || r.Findings[0].Code != "podptr-missing" || !strings.Contains(r.Findings[0].Fix, "again. It never restarts") {
		t.Errorf("want podptr-missing first, with a fix that has the pod made again:\n%s", r.output)
	}
}

// The wildcard is short, so a member passes only once the Service's own name resolves to it. etcd asks for that
// name as soon as it has the PTR, which is usually a few milliseconds before the EndpointSlice has the member.
func TestJoinerThatOnlyTheServicesNameMatches(t *testing.T) {
	t.Parallel()
	dns := startDNS(t, "service-name", only(withOptions()))
	options := func(namespace string, sans ...string) lab.EtcdOptions {
		domain := "etcd." + namespace + ".svc"
		return lab.EtcdOptions{Namespace: namespace, Nameserver: dns.addr, Domain: domain, SANs: append(sans, domain, "*."+domain), EditPod: func(pod *corev1.PodSpec) {
			if pod.Hostname != lab.EtcdSeed {
				delayAddress(pod, "1")
			}
		}}
	}
	must(t, startSeed(t, options("service-name")).JoinUntilRefused(t.Context(), lab.RaceTries))
	sans := check(t, "service-name", "error:short-wildcard").take(t, remedy.Reissue)
	mustJoin(t, startSeed(t, options("reissued", strings.Fields(strings.ReplaceAll(sans, "service-name", "reissued"))...)))
}

// A hook delays the joiner's address beyond a wait that is cut short, so that the test is quick.
func TestLateAddress(t *testing.T) {
	t.Parallel()
	const shortWait = "wait 500ms"
	for _, namespace := range []string{"init-container", "assume"} {
		t.Run(namespace, func(t *testing.T) {
			t.Parallel()
			dns := startDNS(t, namespace, only(withOptions(shortWait)))
			var pasted string
			etcd := startSeed(t, lab.EtcdOptions{Namespace: namespace, Nameserver: dns.addr, EditPod: func(pod *corev1.PodSpec) {
				if pod.Hostname != lab.EtcdSeed {
					delayAddress(pod, "8")
					must(t, yaml.Unmarshal([]byte(pasted), pod))
				}
			}})
			must(t, etcd.JoinUntilRefused(t.Context(), lab.Once))
			r := check(t, namespace, "error:late-address")

			if namespace == "assume" {
				dns.restart(only(r.withStanza(t)))
			} else {
				pasted = r.take(t, remedy.AddInitContainer)
				dns.restart(only(withOptions()))
			}
			mustJoin(t, etcd)

			// The refused member is gone, and its address is nobody's.
			log := kubectl(t, "logs", "--namespace="+namespace, lab.EtcdSeed)
			r = run(t.Context(), log, "etcd", "-n", namespace, "--log=-")
			if r.exitCode != 0 || len(r.Refusals) != 1 || strings.Contains(r.output, "skip-client-san") {
				t.Errorf("want the refusal, exit code 0, and no advice to skip the check:\n%s", r.output)
			}
		})
	}
}

// rewriteSource makes connections to the seed's peer port come from another address, until undo is called.
func rewriteSource(t *testing.T, namespace, source string) (undo func()) {
	t.Helper()
	seed := kubectl(t, "get", "pod", lab.EtcdSeed, "--namespace="+namespace, "--output=jsonpath={.status.podIP}")
	_, err := lab.Run(t.Context(), "nft", fmt.Sprintf(
		"table ip %s { chain nat { type nat hook postrouting priority srcnat; ip daddr %s tcp dport 2380 snat to %s; }; }", namespace, seed, source))
	must(t, err)
	return func() {
		_, err := lab.Run(t.Context(), "nft", "delete table ip "+namespace)
		must(t, err)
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
			etcd := startSeed(t, lab.EtcdOptions{Namespace: namespace, Version: version})
			defer rewriteSource(t, namespace, lab.NodeIPv4)()
			must(t, etcd.JoinUntilRefused(t.Context(), lab.Once))
			check(t, namespace, "error:source-rewritten "+noPodptr).mustBlameNode(t, lab.NodeName, lab.NodeIPv4)
		})
	}
}

// The node shows no address, so only its pod on the host network can tell whose the refused one is.
func TestAddressOfAHostNetworkPod(t *testing.T) {
	t.Parallel()
	const namespace, node, address = "host-network", "elsewhere", "10.98.0.7"
	ctx, core := t.Context(), cluster.Client.CoreV1()
	etcd := startSeed(t, lab.EtcdOptions{Namespace: namespace, Nameserver: startDNS(t, namespace, only(withOptions())).addr})
	_, err := core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: corev1.NodeSpec{Unschedulable: true}}, metav1.CreateOptions{})
	must(t, err)
	agent, err := core.Pods(metav1.NamespaceSystem).Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Spec: corev1.PodSpec{
		NodeName: node, HostNetwork: true, Containers: []corev1.Container{{Name: "agent", Image: dnsImage}},
	}}, metav1.CreateOptions{})
	must(t, err)
	kubectl(t, "patch", "pod", agent.Name, "--namespace="+agent.Namespace, "--subresource=status", "--type=merge",
		fmt.Sprintf(`--patch={"status": {"podIP": %[1]q, "podIPs": [{"ip": %[1]q}]}}`, address))

	stopRewriting := rewriteSource(t, namespace, address)
	must(t, etcd.JoinUntilRefused(t.Context(), lab.Once))
	check(t, namespace, "error:source-rewritten").mustBlameNode(t, node, address)

	stopRewriting()
	mustJoin(t, etcd)
}
