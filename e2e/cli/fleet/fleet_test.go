package fleet

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
)

// The standalone and the tenant that the manual names.
var podptr = standalone{"podptr", "podptr"}

const tenant = "tenant"

func TestAFleet(t *testing.T) {
	install := user.Manual(t, "helm.md", "The standalone's chart")[0]
	user.Run(t, install, "The admission policy points new members at podptr")
	t.Cleanup(func() {
		user.Run(t, "helm -n podptr uninstall podptr --ignore-not-found; kubectl -n podptr delete pods --all --now")
	})
	address := podptr.address(t)
	awaitAnswer(t, address)

	step(t, "before any tenant", func(t *testing.T) {
		wantClusterDNSAnswers(t, address)
		user.Podptr(t, "status").Want(0, "No pod names it yet")
		user.Podptr(t, "test", "--etcd-image="+etcdImage).Want(0, "The pods ask podptr directly", "Passed")
	})
	step(t, "cluster DNS is down", func(t *testing.T) { testUpstreamDown(t, address) })

	etcd := startQuorum(t, tenant)
	t.Cleanup(func() { user.Kubectl(t, "--namespace="+tenant, "delete", "pods", "--all", "--now") })
	step(t, "a running etcd is labelled", func(t *testing.T) {
		wantCoverage(t, "0 of 3, namespace-not-selected: etcd-1 etcd-2 etcd-3")
		user.Follow(t, user.Shell(t, "kubectl podptr status").Output, remedy.LabelNamespace)
		wantCoverage(t, "0 of 3, to-replace: etcd-1 etcd-2 etcd-3")
		user.Run(t, user.Manual(t, "install.md", "Move a running etcd to podptr")[0])
		awaitPolicy(t, tenant, 1)
	})
	step(t, "with initCommand", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"every member is replaced": func(t *testing.T) { testMove(t, etcd) },
			"a slow pull":              testSlowPull,
			"the policy": func(t *testing.T) {
				testDNSConfig(t, address)
				testInitContainer(t, address)
				testNamedService(t)
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	step(t, "a new install at another address", func(t *testing.T) { testAnotherAddress(t, install, address) })
	step(t, "the stand-in", func(t *testing.T) { testStandIn(t, address) })
	step(t, "removal", func(t *testing.T) { lab.WithLookups(t, func() { testRemoval(t, etcd, address) }) })
}

// wantCoverage compares what status says of the tenant's etcd, as in "2 of 3, to-replace: etcd-3".
func wantCoverage(t *testing.T, want string) {
	t.Helper()
	var status struct {
		Coverage []struct {
			Service          string
			Members, Covered int
			Gaps             []struct {
				State string
				Pods  []string
			}
		}
	}
	rig.Check(t, json.Unmarshal([]byte(user.Podptr(t, "status", "--output=json").Stdout), &status))
	var got string
	for _, c := range status.Coverage {
		if c.Service == tenant+"/etcd" {
			got = fmt.Sprintf("%d of %d", c.Covered, c.Members)
			for _, gap := range c.Gaps {
				got += fmt.Sprintf(", %s: %s", gap.State, strings.Join(gap.Pods, " "))
			}
		}
	}
	if got != want {
		t.Fatalf("got the coverage %q, want %q", got, want)
	}
}

// The node's resolver, which denies every name, must not answer in place of cluster DNS.
func testUpstreamDown(t *testing.T, address string) {
	user.Run(t, "kubectl -n kube-system scale deployment coredns --replicas=0")
	rig.Check(t, cluster.DeletePods(t.Context(), "kube-system", "k8s-app=kube-dns"))
	rig.Check(t, probe.Client{Server: address}.Expect(probe.A(apiName), "SERVFAIL"))
	user.Run(t, "kubectl -n kube-system scale deployment coredns --replicas=1")
	rig.Check(t, cluster.AwaitRollout(t.Context(), "kube-system", "deployment/coredns"), lab.AwaitSteadyDNS(t.Context()))
	awaitAnswer(t, address)
}

// Without an init container, the hook would keep each replacement's address unreported until etcd had been refused.
func testMove(t *testing.T, etcd *quorum) {
	withHook := func(string) func(*corev1.PodSpec) { return rig.WithHook("sleep", "2") }
	etcd.replaceOldest(t, withHook)
	wantCoverage(t, "1 of 3, to-replace: etcd-2 etcd-3")
	etcd.replaceOldest(t, withHook)
	etcd.replaceOldest(t, withHook)
	user.Run(t, user.Manual(t, "install.md", "Move a running etcd to podptr")[1])
	wantCoverage(t, "3 of 3")
}

func testAnotherAddress(t *testing.T, install, address string) {
	user.Run(t, "helm -n podptr uninstall podptr")
	user.Run(t, strings.TrimSpace(install)+" --set service.clusterIP=10.96.0.99")
	user.WantProblem(t, "no-nameserver", "3 pods have no DNS", address)
	wantCoverage(t, "0 of 3, no-dns: etcd-4 etcd-5 etcd-6")

	user.Run(t, strings.ReplaceAll(user.Manual(t, "install.md", "Remove the standalone")[3], "ADDRESS", address))
	awaitAnswer(t, address)
	wantDNS(t, tenant)
}

// The release's address is pinned, and the stand-in has it. An upgrade must still be able to replace the pods.
func testStandIn(t *testing.T, address string) {
	steps := user.Manual(t, "install.md", "Emergency rollback for the standalone")
	user.Run(t, "cd "+t.TempDir()+"\n"+steps[1])
	awaitAnswer(t, address)
	wantDNS(t, tenant)

	user.Run(t, "helm -n podptr upgrade podptr deploy/chart --reuse-values --wait --set 'options={ttl 4}'", "has podptr's address")
	out := user.Podptr(t, "status", "--output=json").Want(1)
	if status := user.Decode[user.Status](out); status.Remedy("stand-in") == "" || strings.Contains(out.Output, "install --") {
		t.Fatal("status should report the stand-in, and advise no install")
	}
	wantDNS(t, tenant)

	user.Run(t, "address="+address+"\n"+steps[3])
	awaitAnswer(t, address)
	podptr.awaitPods(t, "ClusterFirst")
	user.Podptr(t, "status").Want(0, "ttl 4")
	wantCoverage(t, "3 of 3")
}

func testRemoval(t *testing.T, etcd *quorum, address string) {
	steps := user.Manual(t, "install.md", "Remove the standalone")
	lab.WithLookupsAt(t, address, func() {
		user.Run(t, steps[0])
		await(t, "the policy to go", func() error {
			if config := admit(t, tenant).DNSConfig; config != nil {
				return fmt.Errorf("a pod gets %v", config)
			}
			return nil
		})
		for range 3 {
			if steptest.Has(user.Fail(t, steps[1], "podptr in their dnsConfig", tenant+"/"+etcd.members[0]), remedy.UninstallRelease) {
				t.Fatal("uninstall advises the removal of a release that is in use")
			}
			etcd.replaceOldest(t, etcd.awaitOwnAddress)
			wantDNS(t, tenant)
		}
	})
	if !steptest.Has(user.Fail(t, steps[1]), remedy.UninstallRelease) {
		t.Fatal("uninstall does not advise the removal of the release")
	}
	user.Run(t, steps[2])
	rig.Check(t, cluster.DeletePods(t.Context(), podptr.namespace, ""))
	wantDNS(t, tenant)
	etcd.awaitData(t, etcd.members[0])
}
