package check

import (
	"context"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/lab"
)

const refusal = "does not match any of DNSNames"

// This is on stock CoreDNS, as for someone who has not installed podptr.
func TestCorefileWithoutReverseZones(t *testing.T) {
	const namespace = "no-zones"
	broken := regexp.MustCompile(`(?m)^ *fallthrough.*\n| in-addr.arpa ip6.arpa`).ReplaceAllString(stock, "")
	setCorefile(t, broken)
	set := brokenSet(t, lab.EtcdOptions{Namespace: namespace}, refusal)
	r := check(t, namespace, "", "error:no-ptr warning:podptr-missing")
	check(t, namespace, "", "error:no-ptr", "--dns", lab.KubeDNSIP, "--secret", lab.EtcdSecret)

	setCorefile(t, strings.Replace(broken, "kubernetes cluster.local {", strings.Join(r.paste(0), "\n"), 1))
	mustWork(t, set)
	log, err := set.Log()
	must(t, err)
	if r = check(t, namespace, log, "warning:podptr-missing"); len(r.Refusals) == 0 {
		t.Error("the log's refusals are not in the report")
	}
}

func TestShortWildcardWithAlias(t *testing.T) {
	const namespace = "alias"
	setCorefile(t, withPodptr)
	set := brokenSet(t, shortWildcard(namespace), refusal)
	r := check(t, namespace, "", "error:short-wildcard")

	setCorefile(t, strings.Replace(withPodptr, "podptr", "podptr {\n"+r.paste(1)[0]+"\n}", 1))
	mustWork(t, set)
	check(t, namespace, "", "")
}

// shortWildcard is what the examples of coreos/etcd-operator had.
func shortWildcard(namespace string) lab.EtcdOptions {
	domain := "etcd." + namespace + ".svc"
	return lab.EtcdOptions{Namespace: namespace, Domain: domain, SANs: []string{"*." + domain}}
}

// Each release writes its refusals differently, so this also holds the log parser to real logs.
func TestSourceNAT(t *testing.T) {
	setCorefile(t, withPodptr)
	_, err := lab.Run(t.Context(), "nft", "table ip e2e { chain nat { type nat hook postrouting priority srcnat; tcp dport 2380 snat to "+lab.NodeIPv4+"; }; }")
	must(t, err)
	t.Cleanup(func() {
		_, err := lab.Run(context.WithoutCancel(t.Context()), "nft", "delete table ip e2e")
		must(t, err)
	})
	for _, version := range []lab.EtcdVersion{lab.Etcd32, lab.Etcd34, lab.Etcd37} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			namespace := "nat-" + strings.ReplaceAll(string(version), ".", "-")
			etcd, err := cluster.StartEtcd(t.Context(), lab.EtcdOptions{Namespace: namespace, Version: version})
			must(t, err)
			t.Cleanup(func() { must(t, etcd.Close()) })
			result, err := etcd.Join(t.Context())
			must(t, err)
			if result.Joined {
				t.Fatal("a member joined through source NAT")
			}
			_, err = cluster.AwaitPod(t.Context(), namespace, result.Member, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
			must(t, err)

			log := kubectl(t, "logs", "--namespace="+namespace, "--prefix", "--timestamps", lab.EtcdSeed)
			r := check(t, namespace, log, "error:source-rewritten")
			if len(r.Refusals) != 1 || r.Refusals[0].Address != lab.NodeIPv4 || r.Refusals[0].Name != lab.NodeName {
				t.Errorf("refusals are %+v, want one of %s at %s", r.Refusals, lab.NodeName, lab.NodeIPv4)
			}
		})
	}
}
