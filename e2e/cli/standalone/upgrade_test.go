package standalone

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
)

// applyRelease gives the cluster a standalone as an earlier commit left it.
func applyRelease(t *testing.T, file string) {
	t.Helper()
	text, err := os.ReadFile(testdata(file))
	rig.Check(t, err)
	rig.Check(t, cluster.Apply(t.Context(), strings.ReplaceAll(string(text), user.Registry+"/podptr:v1.15.0-podptr.1", earlierImage)))
	rig.Check(t, cluster.AwaitRollout(t.Context(), "podptr", "deployment/podptr"))
}

func awaitAnswer(t *testing.T, server, name, want string) {
	t.Helper()
	rig.Check(t, lab.Await(t.Context(), name, 2*time.Minute, func(context.Context) error {
		user.RefreshVolumes(t)
		return probe.Client{Server: server}.Expect(probe.A(name), want)
	}))
}

// The release was installed with the option "ttl 4".
func TestUpgrade(t *testing.T) {
	aks.run(t)
	applyRelease(t, "installed-9755954.yaml")
	const edit = "    hosts {\n        192.0.2.9 edit.example.org\n        fallthrough\n    }\n    errors\n"
	address := standaloneAddress(t)
	editKey(t, "podptr", "podptr", "Corefile", strings.NewReplacer("    errors\n", edit).Replace)
	forwardPodZone(t)
	user.Run(t, "kubectl -n podptr scale deployment/podptr --replicas=3; kubectl -n podptr rollout status deployment/podptr --timeout=2m")

	wantKept := func(t *testing.T) {
		user.WantRoute(t, clusterdns.RouteForwarded)
		user.Run(t, "kubectl podptr status; kubectl -n podptr get deployment/podptr", "Options: ttl 4", user.Image, " 3/3 ")
		if now := standaloneAddress(t); now != address {
			t.Errorf("the address was %s, and is %s", address, now)
		}
	}
	step(t, "an edited Corefile stays", func(t *testing.T) {
		user.WantProblem(t, "not-loaded")
		user.Run(t, install, "does not pass queries on to cluster DNS", "lacks reload", "already forwards")
		wantKept(t)
		awaitAnswer(t, address, "edit.example.org.", "192.0.2.9")
		late.MustJoin(rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "upgraded"}))
	})
	step(t, "an unedited one gives way", func(t *testing.T) {
		editKey(t, "podptr", "podptr", "Corefile", strings.NewReplacer(edit, "    errors\n").Replace)
		if out := user.Run(t, "kubectl podptr install --standalone"); strings.Contains(out, "Warning") {
			t.Error("something still lacks")
		}
		wantKept(t)
		awaitAnswer(t, address, "git.corp.example.", "192.0.2.8")
	})
	step(t, "and is reloaded", func(t *testing.T) {
		editKey(t, "podptr", "podptr", "Corefile", strings.NewReplacer("    errors\n", edit).Replace)
		user.Run(t, "kubectl podptr status", "may not have loaded that yet")
		awaitAnswer(t, address, "edit.example.org.", "192.0.2.9")
	})
	step(t, "emergency rollback", emergencyRollback)
}

func emergencyRollback(t *testing.T) {
	blocks, address := user.Manual(t, "install.md", "Emergency rollback for the standalone"), standaloneAddress(t)
	dnsPod := user.Kubectl(t, "--namespace=kube-system", "get", "pods", "--output=jsonpath={.items[0].status.podIP}")
	user.Run(t, "kubectl -n podptr scale deployment/podptr --replicas=0; kubectl -n podptr wait pods --all --for=delete --timeout=1m")

	user.Run(t, blocks[0])
	rig.Check(t, lab.Await(t.Context(), "a pod's name", 2*time.Minute, func(context.Context) error {
		user.RefreshVolumes(t)
		return probe.Client{Server: lab.KubeDNSIP}.Expect(probe.PTR(dnsPod), strings.ReplaceAll(dnsPod, ".", "-")+".kube-dns.kube-system.svc.cluster.local.")
	}))
	inDirectory := "cd " + t.TempDir() + "\n"
	user.Run(t, inDirectory+blocks[1])
	awaitAnswer(t, address, "git.corp.example.", "192.0.2.8")

	user.Run(t, inDirectory+blocks[2])
	user.Follow(t, user.WantProblem(t, "no-dns"), remedy.Install)
	awaitAnswer(t, address, "edit.example.org.", "192.0.2.9")
}

// Standalones from the manifests, of an earlier release and then of this one, are recognised and left to kubectl.
func TestFromManifests(t *testing.T) {
	unmanaged.run(t)
	applyRelease(t, "standalone-9812b20.yaml")
	user.Fail(t, "kubectl podptr configure --set 'ttl 4'", "in the Corefile of the kustomization")
	user.Fail(t, install, "from manifests")

	step(t, "this release's", func(t *testing.T) {
		user.Run(t, "kubectl apply --warnings-as-errors -k deploy/standalone; kubectl -n podptr rollout status deployment/podptr --timeout=2m")
		user.Fail(t, "kubectl podptr status", "does not pass queries on to cluster DNS at "+lab.KubeDNSIP)
	})
	step(t, "dnsConfig through the policy", func(t *testing.T) {
		applyPolicy(t)
		late.MustJoin(rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "db"}))
		user.WantRoute(t, clusterdns.RouteDirect)
	})
	step(t, "forwarded by a block", func(t *testing.T) {
		block := "\n" + steptest.Take(t, user.Run(t, "kubectl podptr install --standalone --route forward"), remedy.ForwardByBlock)
		withReload(t, func() {
			editKey(t, "kube-system", "coredns", "Corefile", func(text string) string { return text + block })
		})
		user.WantRoute(t, clusterdns.RouteForwarded)
		wantTheUsersAnswers(t, "")
		withReload(t, func() { editKey(t, "kube-system", "coredns", "Corefile", strings.NewReplacer(block, "").Replace) })
		user.WantProblem(t, "no-route")
	})
	step(t, "removal", func(t *testing.T) {
		user.Kubectl(t, "apply", "--filename="+testdata("belongings.yaml"))
		user.Follow(t, user.Fail(t, "kubectl podptr uninstall"), remedy.DeleteManifests, "DIRECTORY", "deploy/standalone")
		user.Run(t, "kubectl get -f "+testdata("belongings.yaml"))
		user.WantProblem(t, "not-installed")
	})
}

// applyPolicy applies deploy/dnsconfig-policy.yaml as its comment says for Kubernetes 1.34, and sees whom it leaves alone.
func applyPolicy(t *testing.T) {
	t.Helper()
	user.Run(t, `sed 's|k8s.io/v1$|k8s.io/v1beta1|' deploy/dnsconfig-policy.yaml | kubectl apply -f -`)
	t.Cleanup(func() {
		user.Kubectl(t, "delete", "mutatingadmissionpolicybinding,mutatingadmissionpolicy", "podptr-dnsconfig")
	})
	rig.Check(t, cluster.CreateNamespace(t.Context(), "db"))
	admitted := func(spec string) string {
		return user.Kubectl(t, "--namespace=db", "run", "probe", "--image=none", "--dry-run=server", `--overrides={"spec": `+spec+`}`, "--output=jsonpath={.spec.dnsConfig.nameservers[*]}")
	}
	rig.Check(t, lab.Await(t.Context(), "the policy", time.Minute, func(context.Context) error {
		if got := admitted(`{"subdomain": "etcd"}`); got != standaloneAddress(t) {
			return fmt.Errorf("a member gets the nameservers %q", got)
		}
		return nil
	}))
	for spec, want := range map[string]string{`{}`: "", `{"subdomain": "web"}`: "", `{"subdomain": "etcd", "dnsConfig": {"nameservers": ["192.0.2.1"]}}`: "192.0.2.1"} {
		if got := admitted(spec); got != want {
			t.Errorf("%s gets the nameservers %q, want %q", spec, got, want)
		}
	}
}
