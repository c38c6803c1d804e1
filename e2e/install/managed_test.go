package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/rig"
)

// likeAKS gives a test cluster DNS under the add-on manager's label, which imports coredns-custom.
func likeAKS(t *testing.T) {
	t.Helper()
	reset(t, 2)
	setCorefile(t, "coredns", strings.Replace(corefile(t, "coredns"), "reload", "reload 2s 1s", 1)+"import custom/*.server\n")
	kubectl(t, "patch", "deployment/coredns", `--patch={"metadata": {"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}}, "spec": {"template": {"spec": {
		"volumes": [{"name": "custom", "configMap": {"name": "coredns-custom", "optional": true}}],
		"containers": [{"name": "coredns", "volumeMounts": [{"name": "custom", "mountPath": "/etc/coredns/custom"}]}]}}}}`)
	check(t, cluster.AwaitRollout(t.Context(), "kube-system", "deployment/coredns"))
	awaitDNS(t)
	t.Cleanup(func() {
		_, err := cluster.Kubectl(context.Background(), "--namespace=kube-system", "delete", "configmap/coredns-custom", "--ignore-not-found")
		check(t, err)
	})
}

// printedCommand finds an indented command, which may go on over lines within quotes.
var printedCommand = regexp.MustCompile(`(?m)^ +(kubectl (?:[^'\n]|'[^']*')*)$`)

// follow runs the first command that text tells the user to.
func follow(t *testing.T, text string) string {
	t.Helper()
	command := printedCommand.FindStringSubmatch(text)
	if command == nil {
		t.Fatalf("no command in:\n%s", text)
	}
	out, err := lab.Run(t.Context(), "sh", "-ec", strings.ReplaceAll(command[1], "REGISTRY", "registry.example.org"))
	t.Logf("$ %s\n%s", command[1], out)
	check(t, err)
	return out
}

// afterReload waits until ok accepts what the command prints, which takes a reload of cluster DNS.
func afterReload(t *testing.T, ok func(out string, err error) bool, args ...string) {
	t.Helper()
	check(t, lab.Await(t.Context(), "cluster DNS to reload", 3*time.Minute, func(ctx context.Context) error {
		// A change to a pod has the kubelet refresh its volumes at once, and not within a minute.
		kubectl(t, "annotate", "pods", "--selector=k8s-app=kube-dns", "--overwrite", "touched="+time.Now().String())
		if out, err := lab.Run(ctx, "kubectl", append([]string{"podptr"}, args...)...); !ok(out, err) {
			return errors.Join(errors.New(out), err)
		}
		return nil
	}))
}

func awaitHealthy(t *testing.T) {
	t.Helper()
	afterReload(t, func(_ string, err error) bool { return err == nil }, "status")
}

// stockVersions changes with any write to the cluster's own objects, other than to a status.
func stockVersions(t *testing.T) string {
	return kubectl(t, "get", "configmap/coredns", "service/kube-dns", "--output=jsonpath={..metadata.resourceVersion}") +
		kubectl(t, "get", "deployment/coredns", "--show-managed-fields", `--output=jsonpath={.metadata.generation} {.metadata.labels} {.metadata.managedFields[*].manager}`)
}

// standaloneObjects lists all that a standalone may leave.
func standaloneObjects(t *testing.T) string {
	return kubectl(t, "get", "namespace/podptr", "clusterrole/podptr", "clusterrolebinding/podptr", "priorityclass/podptr", "--ignore-not-found", "--output=name")
}

func standaloneAddress(t *testing.T) string {
	return kubectl(t, "--namespace=podptr", "get", "service/podptr", "--output=jsonpath={.spec.clusterIP}")
}

func TestManagedCluster(t *testing.T) {
	likeAKS(t)
	etcdImage, err := cluster.EtcdImage(t.Context(), lab.Etcd37)
	check(t, err)
	test, untouched := []string{"test", "--etcd-image", etcdImage}, stockVersions(t)

	step(t, "test fails, and its advice mends that", func(t *testing.T) {
		advice, err := podptr(t, cue{}, test...)
		for try := 0; err == nil && try < 5; try++ { // on a busy machine the kubelet can win the race
			advice, err = podptr(t, cue{}, test...)
		}
		if !strings.Contains(advice, "kubectl podptr install --standalone") {
			t.Fatalf("got %v, want the advice to install a standalone", err)
		}
		remaining := follow(t, advice)
		if remedy := wantProblem(t, "no-route", "coredns-custom"); printedCommand.FindString(remedy) != printedCommand.FindString(remaining) {
			t.Errorf("status has another remedy:\n%s", remedy)
		}
		follow(t, remaining)
		awaitHealthy(t)
		wantGoMemoryLimit(t, "podptr")
	})
	address := standaloneAddress(t)

	step(t, "the limit", func(t *testing.T) {
		for path, nameserver := range map[string]string{"forwarded": "", "direct": address, "node cache": rig.Forwarder{Source: cluster.NodeIP()}.Start(t, address)} {
			t.Run(path, func(t *testing.T) { wantTrueLimit(t, test, nameserver) })
		}
	})

	right := kubectl(t, "get", "configmap/coredns-custom", `--output=jsonpath={.data.podptr\.server}`)
	for code, wrong := range map[string]string{
		"zone-elsewhere": strings.Replace(right, address, lab.UpstreamIP, 1),
		"range-missing":  strings.Replace(right, "10.244.", "10.42.", 1),
	} {
		step(t, code, func(t *testing.T) {
			patch, err := json.Marshal(map[string]map[string]string{"data": {"podptr.server": wrong}})
			check(t, err)
			kubectl(t, "patch", "configmap/coredns-custom", "--type=merge", "--patch="+string(patch))
			afterReload(t, func(out string, _ error) bool { return strings.Contains(out, code) }, "status", "--output=json")
			follow(t, wantProblem(t, code, ""))
			awaitHealthy(t)
		})
	}
	step(t, "down", func(t *testing.T) {
		kubectl(t, "--namespace=podptr", "scale", "deployment/podptr", "--replicas=0")
		kubectl(t, "--namespace=podptr", "wait", "pods", "--all", "--for=delete")
		follow(t, wantProblem(t, "no-dns", ""))
		awaitHealthy(t)
	})
	step(t, "configure", func(t *testing.T) {
		succeeds(t, "configure", "--set", "ttl 4")
		if out := succeeds(t, "status"); !strings.Contains(out, "Options: ttl 4") {
			t.Error("status does not show the option")
		}
	})

	step(t, "dnsConfig through the policy", func(t *testing.T) {
		follow(t, fails(t, "cluster DNS forwards to podptr", "uninstall"))
		applyPolicy(t)
		etcd, err := cluster.StartEtcd(t.Context(), lab.EtcdOptions{Namespace: "db"})
		check(t, err)
		defer func() { check(t, etcd.Close()) }()
		afterReload(t, func(out string, err error) bool { return err == nil && strings.Contains(out, `"route": "direct"`) }, "status", "--output=json")
		for range 3 {
			result, err := etcd.Join(t.Context())
			check(t, errors.Join(err, result.Err()))
		}
		if out := succeeds(t, test...); !strings.Contains(out, "The pods ask podptr directly") {
			t.Error("test does not take the route that the pods take")
		}
		succeeds(t, "check", "etcd", "--namespace=db")
		fails(t, "name podptr in their dnsConfig, among them db/", "uninstall")
	})
	step(t, "uninstall", func(t *testing.T) {
		kubectl(t, "wait", "namespace/db", "--for=delete", "--timeout=2m")
		if log := kubectl(t, "--namespace=podptr", "logs", "--selector=app.kubernetes.io/name=podptr", "--tail=-1"); strings.Contains(log, "forbidden") {
			t.Errorf("the ClusterRole lacks something:\n%s", log)
		}
		succeeds(t, "uninstall")
		if left := standaloneObjects(t); left != "" {
			t.Errorf("it left:\n%s", left)
		}
	})
	if now := stockVersions(t); now != untouched {
		t.Errorf("the cluster's own objects were written: from %s to %s", untouched, now)
	}
}

// applyPolicy applies deploy/dnsconfig-policy.yaml as its comment says for Kubernetes 1.34, and sees whom it leaves alone.
func applyPolicy(t *testing.T) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(lab.Root(), "deploy", "dnsconfig-policy.yaml"))
	check(t, err)
	check(t, errors.Join(cluster.Apply(t.Context(), strings.ReplaceAll(string(text), "k8s.io/v1\n", "k8s.io/v1beta1\n")), cluster.CreateNamespace(t.Context(), "db")))
	t.Cleanup(func() {
		_, err := cluster.Kubectl(context.Background(), "delete", "mutatingadmissionpolicybinding,mutatingadmissionpolicy", "podptr-dnsconfig")
		check(t, err)
	})
	admitted := func(spec string) string {
		return kubectl(t, "--namespace=db", "run", "probe", "--image=none", "--dry-run=server", `--overrides={"spec": `+spec+`}`, "--output=jsonpath={.spec.dnsConfig.nameservers[*]}")
	}
	check(t, lab.Await(t.Context(), "the policy", time.Minute, func(context.Context) error {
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

// Standalones from the manifests, of an earlier release and then of this one, are recognised and left to kubectl.
func TestStandaloneFromManifests(t *testing.T) {
	fromStock(t)
	earlier, err := os.ReadFile(filepath.Join(lab.Root(), "e2e", "install", "testdata", "standalone-9812b20.yaml"))
	check(t, err)
	check(t, cluster.Apply(t.Context(), strings.ReplaceAll(string(earlier), "registry.example.org/podptr:v1.15.0-podptr.1", earlierImage)))
	check(t, cluster.AwaitRollout(t.Context(), "podptr", "deployment/podptr"))
	wantProblem(t, "no-route", "forward . "+standaloneAddress(t))
	fails(t, "in the Corefile of the kustomization", "configure", "--set", "ttl 4")
	fails(t, "kubectl delete -k", "uninstall")
	fails(t, "from manifests", "install", "--standalone", "--image", image)

	manifests := "--kustomize=" + filepath.Join(lab.Root(), "deploy", "standalone")
	kubectl(t, "--namespace=podptr", "apply", "--warnings-as-errors", manifests)
	defer kubectl(t, "--namespace=podptr", "delete", manifests)
	check(t, cluster.AwaitRollout(t.Context(), "podptr", "deployment/podptr"))
	etcd, err := cluster.StartEtcd(t.Context(), lab.EtcdOptions{Namespace: "direct", Nameserver: standaloneAddress(t)})
	check(t, err)
	defer func() { check(t, etcd.Close()) }()
	result, err := etcd.Join(t.Context())
	check(t, errors.Join(err, result.Err()))
	if out := succeeds(t, "status"); !strings.Contains(out, "Service podptr/podptr") {
		t.Error("status has not found it")
	}
}
