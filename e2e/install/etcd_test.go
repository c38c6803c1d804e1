package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/lab"
)

// join adds three members to a new etcd cluster, and returns why one did not join on its first start.
func join(t *testing.T, options lab.EtcdOptions) error {
	t.Helper()
	etcd, err := cluster.StartEtcd(t.Context(), options)
	check(t, err)
	defer func() { check(t, etcd.Close()) }()
	for range 3 {
		result, err := etcd.Join(t.Context())
		check(t, err)
		if err := result.Err(); err != nil {
			return err
		}
	}
	return nil
}

// The lab has no provisioner and no controller to bind a claim, so this does the work of both.
const boundVolume = `apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  hostPath: {path: %[2]q}
  claimRef: {namespace: etcd-example, name: %[1]s, uid: %[3]s}
`

func bindClaim(t *testing.T, claim string) {
	t.Helper()
	dir := t.TempDir()
	check(t, os.Chmod(dir, 0o777))
	const namespace = "--namespace=etcd-example"
	uid := kubectl(t, namespace, "wait", "pvc/"+claim, "--for=create", "--output=jsonpath={.metadata.uid}")
	check(t, cluster.Apply(t.Context(), fmt.Sprintf(boundVolume, claim, dir, uid)))
	kubectl(t, namespace, "patch", "pvc/"+claim, "--subresource=status", `--patch={"status": {"phase": "Bound"}}`)
	kubectl(t, namespace, "patch", "pvc/"+claim,
		`--patch={"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "`+claim+`"}}`)
}

// applyExample follows examples/etcd/README.md.
func applyExample(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(filepath.Join(lab.Root(), "examples", "etcd"))))
	check(t, os.RemoveAll(filepath.Join(dir, "tls"))) // from someone's own trial
	manifest, err := os.ReadFile(filepath.Join(dir, "etcd.yaml"))
	check(t, err)
	// Nothing can be pulled here, so the lab's build of etcd 3.6 takes the image's name.
	built, err := cluster.EtcdImage(t.Context(), lab.Etcd36)
	check(t, err)
	check(t, cluster.TagImage(t.Context(), built, string(regexp.MustCompile(`image: (\S+)`).FindSubmatch(manifest)[1])))

	_, err = lab.Run(t.Context(), filepath.Join(dir, "make-certs.sh"))
	check(t, err)
	kubectl(t, "--namespace=etcd-example", "apply", "--kustomize="+dir)
	members := []string{"etcd-0", "etcd-1", "etcd-2"}
	for _, member := range members {
		bindClaim(t, "data-"+member)
	}
	check(t, cluster.AwaitRollout(t.Context(), "etcd-example", "statefulset/etcd"))
	for _, member := range members {
		log, err := cluster.PodLog(t.Context(), "etcd-example", member)
		check(t, err)
		if refusals := lab.Refusals(log); len(refusals) > 0 {
			t.Errorf("%s refused a peer: %s", member, refusals[0])
		}
	}
	if restarts := kubectl(t, "--namespace=etcd-example", "get", "pods", "--output=jsonpath={..restartCount}"); restarts != "0 0 0" {
		t.Errorf("the members restarted %s times", restarts)
	}
	kubectl(t, "--namespace=etcd-example", "delete", "statefulset/etcd", "--cascade=foreground")
}

func TestEtcdOnAnInstallation(t *testing.T) {
	fromFirstRelease(t)
	lab.WithLookups(t, func() {
		t.Run("join", func(t *testing.T) { check(t, join(t, lab.EtcdOptions{Namespace: "installed"})) })
		t.Run("example", applyExample)
	})
	t.Run("monitoring", checkMonitoring)
}

func TestStandalone(t *testing.T) {
	fromStock(t)
	manifests := filepath.Join(lab.Root(), "deploy", "standalone")
	kubectl(t, "--namespace=podptr", "apply", "--warnings-as-errors", "--kustomize="+manifests)
	defer kubectl(t, "--namespace=podptr", "delete", "--wait=false", "--kustomize="+manifests)
	check(t, cluster.AwaitRollout(t.Context(), "podptr", "deployment/podptr"))
	address := kubectl(t, "--namespace=podptr", "get", "service/podptr", "--output=jsonpath={.spec.clusterIP}")
	wantServing(t, 2, stockImage)
	wantGoMemoryLimit(t, "podptr")
	if out := succeeds(t, "status"); !strings.Contains(out, "Service podptr/podptr") {
		t.Error("status has not found it")
	}

	t.Run("stock alone refuses", func(t *testing.T) {
		if err := join(t, lab.EtcdOptions{Namespace: "stock"}); err == nil || !strings.Contains(err.Error(), "does not match any of DNSNames") {
			t.Errorf("got %v, want a refusal: without one, the other joins show nothing", err)
		}
	})
	step(t, "dnsConfig", func(t *testing.T) { check(t, join(t, lab.EtcdOptions{Namespace: "direct", Nameserver: address})) })
	step(t, "forwarded", func(t *testing.T) {
		setCorefile(t, "coredns", corefile(t, "coredns")+lab.PodCIDRv4+":53 {\n    errors\n    forward . "+address+"\n}\n")
		kubectl(t, "rollout", "restart", "deployment/coredns") // sooner than a reload
		check(t, cluster.AwaitRollout(t.Context(), "kube-system", "deployment/coredns"))
		check(t, join(t, lab.EtcdOptions{Namespace: "forwarded"}))
	})
	if log := kubectl(t, "--namespace=podptr", "logs", "--selector=app.kubernetes.io/name=podptr", "--tail=-1"); strings.Contains(log, "forbidden") {
		t.Errorf("the ClusterRole lacks something:\n%s", log)
	}
}
