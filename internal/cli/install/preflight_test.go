package install

import (
	"context"
	"io"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func autoscaler(args string) func(*fakecluster.World) {
	return func(w *fakecluster.World) {
		w.Add(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "kube-system", "name": "scaler"},
			"spec": {"selector": {}, "template": {"spec": {"containers": [{"command": [` + args + `]}]}}}}`)
	}
}

func editOriginal(edit func(*appsv1.Deployment)) func(*fakecluster.World) {
	return func(w *fakecluster.World) { w.EditDeployment("coredns", edit) }
}

func annotate(key, value string) func(*fakecluster.World) {
	return editOriginal(func(d *appsv1.Deployment) { metav1.SetMetaDataAnnotation(&d.ObjectMeta, key, value) })
}

func label(key, value string) func(*fakecluster.World) {
	return editOriginal(func(d *appsv1.Deployment) { d.Labels[key] = value })
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		name    string
		arrange func(*fakecluster.World)
		want    string // empty if install goes ahead
	}{
		{"user", func(w *fakecluster.World) { w.Deny = "user delete configmaps" }, "you lack permission to:\n  delete configmaps in kube-system"},
		{"service account", func(w *fakecluster.World) { w.Deny = "pod watch pods" }, "kube-system/coredns to be allowed to watch pods in all namespaces"},
		{"proportional autoscaler", autoscaler(`"/cpa", "--target=Deployment/coredns"`), "first point the autoscaler at coredns-podptr"},
		{"autoscaler of several", autoscaler(`"/cpa", "--target", "deployment/a,deployment/coredns"`), "the autoscaler scaler"},
		{"autoscaler already moved", autoscaler(`"/cpa", "--target=deployment/coredns-podptr"`), ""},
		{"HPA", func(w *fakecluster.World) {
			w.Add(`{"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"namespace": "kube-system", "name": "dns"},
				"spec": {"scaleTargetRef": {"kind": "Deployment", "name": "coredns"}}}`)
		}, "the autoscaler dns scales"},
		{"add-on manager", label("addonmanager.kubernetes.io/mode", "Reconcile"), "install --standalone"},
		{"add-on manager that only creates", label("addonmanager.kubernetes.io/mode", "EnsureExists"), ""},
		{"EKS", editOriginal(func(d *appsv1.Deployment) { d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "eks"}} }), "the EKS add-on manages"},
		{"k3s", label("objectset.rio.cattle.io/hash", "1"), "k3s or Rancher manages"},
		{"RKE2", annotate("meta.helm.sh/release-name", "rke2-coredns"), "RKE2 manages Deployment kube-system/coredns and would scale it back up\n  Fix: Run podptr beside"},
		{"Helm", annotate("meta.helm.sh/release-name", "dns"), "the Helm release dns manages"},
		{"k0s", label("k0s.k0sproject.io/stack", "coredns"), "k0s manages"},
		{"Talos", editOriginal(func(d *appsv1.Deployment) { d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "talos"}} }), "Talos manages"},
		{"kOps", label("addon.kops.k8s.io/name", "coredns.addons.k8s.io"), "kOps manages"},
		{"Gardener", label("resources.gardener.cloud/managed-by", "gardener"), "Gardener manages"},
		{"DigitalOcean", label("doks.digitalocean.com/managed", "true"), "DigitalOcean manages"},
		{"Argo CD", annotate("argocd.argoproj.io/tracking-id", "x"), "install --dry-run"},
		{"Flux", label("kustomize.toolkit.fluxcd.io/name", "x"), "install --dry-run"},
		{"Argo CD that tracks by label", editOriginal(func(d *appsv1.Deployment) {
			d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "argocd-controller"}}
		}), "Argo CD manages"},
		{"operator", editOriginal(func(d *appsv1.Deployment) {
			d.OwnerReferences = []metav1.OwnerReference{{Kind: "DNS", Name: "default", Controller: new(true)}}
		}), "DNS default manages"},
		{"not CoreDNS", editOriginal(func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Args = nil }), "no container is started with CoreDNS's -conf flag"},
		{"no Deployment", editOriginal(func(d *appsv1.Deployment) { d.Spec.Template.Labels = nil }), "no Deployment runs the pods"},
		{"other namespace", func(w *fakecluster.World) { w.Selection.Namespace = "default" }, "none serves port 53 in namespace default"},
		{"broken Corefile", func(w *fakecluster.World) { w.EditCorefile("coredns", "errors", "}") }, "ConfigMap kube-system/coredns: line 8"},
		{"name taken", func(w *fakecluster.World) {
			w.Add(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "kube-system", "name": "coredns-podptr"}}`)
		}, "was not made by kubectl podptr"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
				tc.arrange(w)
				err := Run(ctx, w.Env, Options{Image: fakecluster.FirstImage})
				if tc.want == "" {
					w.OK(err)
					return
				}
				w.WantError(err, tc.want)
				if len(w.Writes) > 0 {
					t.Errorf("it wrote %v first", w.Writes)
				}
			})
		})
	}
}

func TestForce(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		label("addonmanager.kubernetes.io/mode", "Reconcile")(w)
		w.Force = true
		w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}))

		// An autoscaler that runs is not a mark that was left over.
		autoscaler(`"/cpa", "--target=deployment/coredns"`)(w)
		w.WantError(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage}), "the autoscaler scaler")
	})
}

func aclAndRewrite(image string) func(*fakecluster.World) {
	return func(w *fakecluster.World) {
		w.EditCorefile("coredns", "errors", "acl\nrewrite name a.example.org b.example.org")
		w.SetImage("coredns", image)
	}
}

func TestWarnings(t *testing.T) {
	for _, tc := range []struct {
		name    string
		arrange func(*fakecluster.World)
		want    string // empty for no warning
	}{
		{"nothing", func(*fakecluster.World) {}, ""},
		{"a refusal", label("kustomize.toolkit.fluxcd.io/name", "x"), "install would stop here: Flux manages"},
		{"microk8s, whose label no manager acts on", label("addonmanager.kubernetes.io/mode", "Reconcile"),
			"install would stop here: the add-on manager manages Deployment kube-system/coredns and would scale it back up (--force overrides this)\n"},
		{"removed directive", func(w *fakecluster.World) { w.EditCorefile("coredns", "forward", "proxy") }, `will not start until you correct ConfigMap coredns, line 7: CoreDNS no longer has the directive "proxy"`},
		{"removed option", func(w *fakecluster.World) { w.EditCorefile("coredns", "fallthrough", "upstream\nfallthrough") }, `no longer has the option "upstream"`},
		{"acl was first", aclAndRewrite("example.org:5000/coredns:v1.14.1-eksbuild.2"), "will see the rewritten names"},
		{"acl may have been first", aclAndRewrite("example.org/coredns@sha256:0123"), "will see the rewritten names"},
		{"rewrite was first", aclAndRewrite("example.org/coredns:1.14.2@sha256:0123"), ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
				tc.arrange(w)
				w.OK(Run(ctx, w.Env, Options{Image: fakecluster.FirstImage, DryRun: io.Discard}))
				if got := w.Output.String(); (got == "") != (tc.want == "") || !strings.Contains(got, tc.want) {
					t.Errorf("got %q, want %q", got, tc.want)
				}
			})
		})
	}
}

func TestMemoryIsSizedAndNeverRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		fixture           string
		running, finished int
		want              string
	}{
		"a small cluster keeps its limit": {"stock.yaml", 100, 0, "170Mi"},
		"finished pods do not count":      {"stock.yaml", 100, 9_000, "170Mi"},
		"a large cluster":                 {"stock.yaml", 149_999, 9_000, "1415Mi"},
		"an upgrade":                      {"format-1.yaml", 15_000, 0, "228Mi"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, tc.fixture, func(ctx context.Context, w *fakecluster.World) {
				w.RunningPods, w.FinishedPods = tc.running, tc.finished
				w.OK(Run(ctx, w.Env, Options{Image: fakecluster.SecondImage}))
				limit := func(deployment string) string {
					return w.Deployment(deployment).Spec.Template.Spec.Containers[0].Resources.Limits.Memory().String()
				}
				if said := strings.Contains(w.Output.String(), "memory limit of "+tc.want); limit("coredns-podptr") != tc.want || limit("coredns") != "170Mi" || said != (tc.want != "170Mi") {
					t.Errorf("got %s beside stock's %s, want %s, after:\n%s", limit("coredns-podptr"), limit("coredns"), tc.want, &w.Output)
				}
			})
		})
	}
}
