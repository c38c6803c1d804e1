package check

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/podptr/podptr/e2e/lab"
)

func startSeed(t *testing.T, options lab.EtcdOptions) *lab.Etcd {
	t.Helper()
	etcd, err := cluster.StartEtcd(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, etcd.Close()) })
	return etcd
}

// failJoin has a new member try, and waits until its pod has failed.
func failJoin(t *testing.T, etcd *lab.Etcd, namespace string) {
	t.Helper()
	result, err := etcd.Join(t.Context())
	must(t, err)
	if result.Joined {
		t.Fatal("the member joined, and should have been refused")
	}
	_, err = cluster.AwaitPod(t.Context(), namespace, result.Member, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	must(t, err)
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
					pod.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", "8"}}}}
					must(t, yaml.Unmarshal([]byte(pasted), pod))
				}
			}})
			failJoin(t, etcd, namespace)
			r := check(t, namespace, "error:late-address")

			if namespace == "assume" {
				dns.restart(only(withOptions(shortWait, r.text(1))))
			} else {
				pasted = r.text(0)
				dns.restart(only(withOptions()))
			}
			result, err := etcd.Join(t.Context())
			must(t, err)
			if !result.Joined { // its Refusals would include the line that the command's probe left
				t.Fatal(result.Err())
			}

			// The refused member is gone, and its address is nobody's.
			log := kubectl(t, "logs", "--namespace="+namespace, lab.EtcdSeed)
			r = run(t.Context(), log, "etcd", "-n", namespace, "--log=-")
			if r.mustSay(t, "a member's that has been replaced"); r.exitCode != 0 || strings.Contains(r.output, "skip-client-san") {
				t.Errorf("want exit code 0, and no advice to skip the check:\n%s", r.output)
			}
		})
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
			seed := kubectl(t, "get", "pod", lab.EtcdSeed, "--namespace="+namespace, "--output=jsonpath={.status.podIP}")
			_, err := lab.Run(t.Context(), "nft", fmt.Sprintf(
				"table ip %s { chain nat { type nat hook postrouting priority srcnat; ip daddr %s tcp dport 2380 snat to %s; }; }", namespace, seed, lab.NodeIPv4))
			must(t, err)
			failJoin(t, etcd, namespace)
			r := check(t, namespace, "error:source-rewritten "+noPodptr)
			if len(r.Refusals) != 1 || r.Refusals[0].Address != lab.NodeIPv4 || r.Refusals[0].Name != lab.NodeName {
				t.Errorf("refusals are %+v, want one of %s at %s", r.Refusals, lab.NodeName, lab.NodeIPv4)
			}
			_, err = lab.Run(t.Context(), "nft", "delete table ip "+namespace)
			must(t, err)
		})
	}
}
