package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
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
	check(t, os.RemoveAll(filepath.Join(dir, "tls"))) // from someone's own run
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
	fromRelease(t, "e4b64cc")
	lab.WithLookups(t, func() {
		t.Run("join", func(t *testing.T) { check(t, join(t, lab.EtcdOptions{Namespace: "installed"})) })
		t.Run("example", applyExample)
	})
	t.Run("monitoring", checkMonitoring)
}
