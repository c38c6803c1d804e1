package install

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/version"
)

func TestInstall(t *testing.T) {
	fromStock(t)
	original := snapshot(t)

	step(t, "nothing changes before install", func(t *testing.T) {
		user.Podptr(t, "install", "--image", image, "--kubeconfig", lab.LimitedKubeconfig).WantFailure("you lack permission")
		user.Podptr(t, "status").WantFailure("error: not-installed")
		succeeds(t, "uninstall")
		rig.Check(t, cluster.Apply(t.Context(), user.Podptr(t, "install", "--image", image, "--dry-run").Want(0).Stdout, "--dry-run=server", "--validate=strict"))
		wantSnapshot(t, original)
	})
	step(t, "Ctrl-C", func(t *testing.T) {
		server, release := holdUp(t, `"replicas":0`)
		user.Command{Args: user.PodptrArgs("install", "--image", image, server), After: "Scaling Deployment coredns", Do: func(p *os.Process, _ string) {
			defer release()
			rig.Check(t, p.Signal(os.Interrupt))
		}}.Run(t).WantFailure("interrupt")
		wantSnapshot(t, original)
	})
	step(t, "install, and an uninstall meanwhile", func(t *testing.T) {
		server, release := holdUp(t, "/pods/coredns-podptr-trial")
		user.Command{Args: user.PodptrArgs("install", "--image", image, server), After: "Trying", Do: func(*os.Process, string) {
			defer release()
			user.Podptr(t, "uninstall").WantFailure("another command (install) is changing cluster DNS")
		}}.Run(t).Want(0)
		wantServing(t, 2, image)
		now := snapshot(t)
		if now["configmap/coredns"] != original["configmap/coredns"] || !strings.Contains(now["deployment/coredns"], "Scaled to 0 by") {
			t.Errorf("want stock's ConfigMap as it was, and a note on its Deployment; got %s and %s", now["configmap/coredns"], now["deployment/coredns"])
		}
		if out := succeeds(t, "status"); strings.Count(out, version.Tag+"   synced") != 2 {
			t.Error("status does not show two synced replicas")
		}
		wantEditWarnings(t, true)
		user.Podptr(t, "uninstall", "-n", "default").WantFailure("podptr runs behind Service kube-system/kube-dns")
		user.Podptr(t, "uninstall", "--dry-run").Want(0, "from 0 to 2", "ValidatingAdmissionPolicy coredns-podptr.kube-system")
		wantSnapshot(t, now)
	})
	step(t, "kubeadm addon", func(t *testing.T) {
		out, err := lab.Run(t.Context(), "kubeadm", "init", "phase", "addon", "coredns", "--kubeconfig="+lab.AdminKubeconfig,
			"--image-repository=lab.invalid/stock", "--kubernetes-version="+string(lab.Kubernetes134), "--service-cidr="+lab.ServiceCIDRv4)
		rig.Check(t, err)
		t.Log(out)
		wantServing(t, 2, image)
		succeeds(t, "status", "--wait")
	})
	step(t, "the warning at edits ends with the emergency rollback", func(t *testing.T) {
		for line := range strings.Lines(strings.Join(user.Manual(t, "install.md", "Emergency rollback"), "")) {
			user.Run(t, line)
			awaitDNS(t)
		}
		wantEditWarnings(t, false)
	})
	step(t, "begins again with the next install, and ends with uninstall", func(t *testing.T) {
		succeeds(t, "install", "--image", image)
		wantEditWarnings(t, true)
		succeeds(t, "uninstall")
		wantEditWarnings(t, false)
	})
}

func TestUpgrade(t *testing.T) {
	fromRelease(t, "e4b64cc")
	original := snapshot(t) // of which only stock's objects are to stay
	delete(original, "deployment/coredns-podptr")
	delete(original, "configmap/coredns-podptr")
	original["deployment/coredns"] = strings.Replace(original["deployment/coredns"], `"replicas": 0`, `"replicas": 2`, 1)
	stockCorefile := corefile(t, "coredns")

	step(t, "failed upgrades", func(t *testing.T) {
		succeeds(t, "status")
		failsWithoutTrace(t, "Unknown directive 'podptr'", "install", "--image", stockImage)
		// This Corefile starts, so serving pods would reload it, but it breaks the cluster domain.
		setCorefile(t, "coredns", strings.Replace(stockCorefile, "errors", "template ANY ANY cluster.local {\n rcode NXDOMAIN\n}", 1))
		failsWithoutTrace(t, "timed out after 8s", "install", "--timeout=8s")
	})
	step(t, "upgrade", func(t *testing.T) {
		const options, stub = "podptr {\n        ttl 7\n    }", "corp.example.org:53 {\n    forward . " + lab.UpstreamIP + "\n}\n"
		setCorefile(t, "coredns-podptr", strings.Replace(corefile(t, "coredns-podptr"), "podptr", options, 1))
		setCorefile(t, "coredns", stockCorefile+stub)
		user.Podptr(t, "status").WantFailure("+corp.example.org:53 {")

		succeeds(t, "install", "--image", nextImage, "--overrides", `{"spec": {"containers": [{"name": "coredns", "resources": {"limits": {"cpu": "700m"}}}]}}`)
		wantServing(t, 2, nextImage)
		if got := user.Kubectl(t, inSystem, "get", "pods", "--selector=k8s-app=kube-dns", "--output=jsonpath={.items[*].spec.containers[0].resources.limits.cpu}"); got != "700m 700m" {
			t.Errorf("the pods' CPU limits are %q, want those of --overrides", got)
		}
		if !strings.Contains(succeeds(t, "install", "--image", image, "--dry-run"), "cpu: 700m") {
			t.Error("the next upgrade would lose the overrides")
		}
		if got := corefile(t, "coredns-podptr"); !strings.Contains(got, options) || !strings.HasSuffix(got, stub) {
			t.Errorf("the Corefile lacks the options or the stub domain:\n%s", got)
		}
		succeeds(t, "status")
		wantGoMemoryLimit(t)
		setCorefile(t, "coredns", stockCorefile)
	})
	step(t, "uninstall", func(t *testing.T) {
		succeeds(t, "uninstall", "--kubeconfig", userWhoMayUninstall(t))
		wantSnapshot(t, original)
	})
}

// userWhoMayUninstall returns a kubeconfig with just the permissions that commit e4b64cc asked for.
func userWhoMayUninstall(t *testing.T) string {
	t.Helper()
	rig.Check(t, cluster.Apply(t.Context(), `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-system, name: uninstall}
rules:
  - {apiGroups: [""], resources: [services], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, patch, delete]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
`))
	user.Kubectl(t, inSystem, "create", "rolebinding", "uninstall", "--role=uninstall", "--user="+lab.LimitedUser)
	rig.Check(t, lab.Await(t.Context(), "the role", time.Minute, func(ctx context.Context) error {
		_, err := cluster.Kubectl(ctx, "auth", "can-i", "patch", "deployments", "--namespace=kube-system", "--as="+lab.LimitedUser)
		return err
	}))
	return lab.LimitedKubeconfig
}

func TestOneReplica(t *testing.T) {
	reset(t, 1)
	awaitDNS(t)
	original := snapshot(t)

	step(t, "missing image", func(t *testing.T) {
		failsWithoutTrace(t, "cannot get the image "+missingImage, "install", "--image", missingImage)
	})
	step(t, "killed install", func(t *testing.T) {
		user.Command{Args: user.PodptrArgs("install", "--image", image), After: "Waiting for the pods", Do: func(p *os.Process, _ string) {
			rig.Check(t, p.Kill())
		}}.Run(t).WantFailure()
		user.Podptr(t, "status").WantFailure("unfinished")
	})
	step(t, "finished with a Corefile that has no reverse zones or metrics", func(t *testing.T) {
		stockCorefile := corefile(t, "coredns")
		setCorefile(t, "coredns", strings.NewReplacer(
			"fallthrough in-addr.arpa ip6.arpa", "", " in-addr.arpa ip6.arpa", "", "prometheus :9153", "", "\n", "\r\n").Replace(stockCorefile))
		if out := succeeds(t, "install"); !strings.Contains(out, "lacked the pods' reverse zone") {
			t.Error("install does not say that it added the zone")
		}
		wantServing(t, 1, image)
		names, err := lab.Resolver(lab.KubeDNSIP).LookupAddr(t.Context(), lab.KubeDNSIP)
		if err != nil || !slices.Equal(names, []string{"kube-dns.kube-system.svc.cluster.local."}) {
			t.Errorf("the Service's PTRs are %q, with error %v", names, err)
		}
		user.Podptr(t, "status").WantFailure("connection refused")
		setCorefile(t, "coredns", stockCorefile)
	})
	t.Run("deleted by hand", func(t *testing.T) {
		user.Kubectl(t, inSystem, "delete", "deployment,configmap", "coredns-podptr")
		deleteDNSPods(t)
		restoresDNS(t, func() {
			user.WantProblem(t, "no-dns", "kubectl podptr uninstall")
			succeeds(t, "uninstall")
			wantSnapshot(t, original)
		})
	})
}

// install relies on the API server to count the pods, and fetches those that have finished.
func TestMemoryIsSizedForUnfinishedPods(t *testing.T) {
	fromStock(t)
	rig.Check(t, cluster.CreateNamespace(t.Context(), "crowd"))
	t.Cleanup(func() {
		rig.Check(t, cluster.Client.CoreV1().Pods("crowd").DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	for i := range 600 {
		_, err := cluster.Client.CoreV1().Pods("crowd").Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i)},
			Spec:       corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "c", Image: lab.BusyboxImage}}},
		}, metav1.CreateOptions{})
		if err == nil && i < 550 { // more than a page
			_, err = cluster.Client.CoreV1().Pods("crowd").Patch(t.Context(), fmt.Sprint("pod-", i), types.MergePatchType, []byte(`{"status": {"phase": "Failed"}}`), metav1.PatchOptions{}, "status")
		}
		rig.Check(t, err)
	}
	user.Kubectl(t, inSystem, "rollout", "pause", "deployment/coredns")
	user.Kubectl(t, inSystem, "set", "resources", "deployment/coredns", "--requests=memory=20Mi", "--limits=memory=20Mi")
	// The 50 and the two of cluster DNS need 97Mi, where all would need 102Mi.
	if out := succeeds(t, "install", "--image", image, "--dry-run"); !strings.Contains(out, "memory limit of 97Mi in place of 20Mi") || !strings.Contains(out, "memory: 97Mi") {
		t.Errorf("got:\n%s", out)
	}
}
