package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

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
	rig.Check(t, os.Chmod(dir, 0o777))
	const namespace = "--namespace=etcd-example"
	uid := user.Kubectl(t, namespace, "wait", "pvc/"+claim, "--for=create", "--output=jsonpath={.metadata.uid}")
	rig.Check(t, cluster.Apply(t.Context(), fmt.Sprintf(boundVolume, claim, dir, uid)))
	user.Kubectl(t, namespace, "patch", "pvc/"+claim, "--subresource=status", `--patch={"status": {"phase": "Bound"}}`)
	user.Kubectl(t, namespace, "patch", "pvc/"+claim,
		`--patch={"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "`+claim+`"}}`)
}

// applyExample follows examples/etcd/README.md.
func applyExample(t *testing.T) {
	dir := t.TempDir()
	rig.Check(t, os.CopyFS(dir, os.DirFS(filepath.Join(lab.Root(), "examples", "etcd"))))
	rig.Check(t, os.RemoveAll(filepath.Join(dir, "tls"))) // from someone's own run
	manifest, err := os.ReadFile(filepath.Join(dir, "etcd.yaml"))
	rig.Check(t, err)
	// Nothing can be pulled here, so the lab's build of etcd 3.6 takes the image's name.
	built, err := cluster.EtcdImage(t.Context(), lab.Etcd36)
	rig.Check(t, err)
	rig.Check(t, cluster.TagImage(t.Context(), built, string(regexp.MustCompile(`image: (\S+)`).FindSubmatch(manifest)[1])))

	_, err = lab.Run(t.Context(), filepath.Join(dir, "make-certs.sh"))
	rig.Check(t, err)
	user.Kubectl(t, "--namespace=etcd-example", "apply", "--kustomize="+dir)
	members := []string{"etcd-0", "etcd-1", "etcd-2"}
	for _, member := range members {
		bindClaim(t, "data-"+member)
	}
	rig.Check(t, cluster.AwaitRollout(t.Context(), "etcd-example", "statefulset/etcd"))
	for _, member := range members {
		log, err := cluster.PodLog(t.Context(), "etcd-example", member)
		rig.Check(t, err)
		if refusals := lab.Refusals(log); len(refusals) > 0 {
			t.Errorf("%s refused a peer: %s", member, refusals[0])
		}
	}
	if restarts := user.Kubectl(t, "--namespace=etcd-example", "get", "pods", "--output=jsonpath={..restartCount}"); restarts != "0 0 0" {
		t.Errorf("the members restarted %s times", restarts)
	}
	user.Kubectl(t, "--namespace=etcd-example", "delete", "statefulset/etcd", "--cascade=foreground")
}

func TestEtcdOnAnInstallation(t *testing.T) {
	fromRelease(t, "e4b64cc")
	lab.WithLookups(t, func() {
		t.Run("join", func(t *testing.T) { late.MustJoin(rig.StartEtcd(t, cluster, lab.EtcdOptions{})) })
		t.Run("example", applyExample)
	})
	t.Run("monitoring", checkMonitoring)
}
