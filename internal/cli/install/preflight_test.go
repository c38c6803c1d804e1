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

func editStock(edit func(*appsv1.Deployment)) func(*fakecluster.World) {
	return func(w *fakecluster.World) { w.EditDeployment("coredns", edit) }
}

func annotate(key, value string) func(*fakecluster.World) {
	return editStock(func(d *appsv1.Deployment) { metav1.SetMetaDataAnnotation(&d.ObjectMeta, key, value) })
}

func label(key, value string) func(*fakecluster.World) {
	return editStock(func(d *appsv1.Deployment) { d.Labels[key] = value })
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		name    string
		arrange func(*fakecluster.World)
		want    string // empty if install goes ahead
	}{
		{"user", func(w *fakecluster.World) { w.Deny = "user delete configmaps" }, "you lack permission to:\n  delete configmaps in kube-system"},
		{"service account", func(w *fakecluster.World) { w.Deny = "pod watch pods" }, "kube-system/coredns to be allowed to watch pods in all namespaces"},
		{"memory enough", func(w *fakecluster.World) { w.OtherPods = 18_000 }, ""},
		{"memory short", func(w *fakecluster.World) { w.OtherPods = 150_000 }, "kubectl -n kube-system set resources deployment/coredns -c coredns --limits=memory=682Mi"},
		{"proportional autoscaler", autoscaler(`"/cpa", "--target=Deployment/coredns"`), "start it with --target=deployment/coredns-podptr"},
		{"autoscaler of several", autoscaler(`"/cpa", "--target", "deployment/a,deployment/coredns"`), "the autoscaler scaler"},
		{"autoscaler already moved", autoscaler(`"/cpa", "--target=deployment/coredns-podptr"`), ""},
		{"HPA", func(w *fakecluster.World) {
			w.Add(`{"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"namespace": "kube-system", "name": "dns"},
				"spec": {"scaleTargetRef": {"kind": "Deployment", "name": "coredns"}}}`)
		}, "set its scaleTargetRef.name to coredns-podptr"},
		{"add-on manager", label("addonmanager.kubernetes.io/mode", "Reconcile"), "deploy/standalone"},
		{"add-on manager that only creates", label("addonmanager.kubernetes.io/mode", "EnsureExists"), ""},
		{"EKS", editStock(func(d *appsv1.Deployment) { d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "eks"}} }), "the EKS add-on manages"},
		{"k3s", label("objectset.rio.cattle.io/hash", "1"), "k3s or Rancher manages"},
		{"RKE2", annotate("meta.helm.sh/release-name", "rke2-coredns"), "HelmChartConfig"},
		{"Helm", annotate("meta.helm.sh/release-name", "dns"), "values of release dns"},
		{"Argo CD", annotate("argocd.argoproj.io/tracking-id", "x"), "install --dry-run"},
		{"Flux", label("kustomize.toolkit.fluxcd.io/name", "x"), "install --dry-run"},
		{"operator", editStock(func(d *appsv1.Deployment) {
			d.OwnerReferences = []metav1.OwnerReference{{Kind: "DNS", Name: "default", Controller: new(true)}}
		}), "DNS default manages"},
		{"not CoreDNS", editStock(func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Args = nil }), "no container is started with CoreDNS's -conf flag"},
		{"no Deployment", editStock(func(d *appsv1.Deployment) { d.Spec.Template.Labels = nil }), "no Deployment runs the pods"},
		{"other namespace", func(w *fakecluster.World) { w.Namespace = "default" }, "give its namespace with -n"},
		{"broken Corefile", func(w *fakecluster.World) { w.EditCorefile("coredns", "errors", "}") }, "ConfigMap kube-system/coredns: line 8"},
		{"name taken", func(w *fakecluster.World) {
			w.Add(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "kube-system", "name": "coredns-podptr"}}`)
		}, "was not made by kubectl podptr"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
				tc.arrange(w)
				err := Run(ctx, w.Cluster, fakecluster.FirstImage)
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

func TestDryRunOnlyWarns(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		label("kustomize.toolkit.fluxcd.io/name", "x")(w)
		w.OK(DryRun(ctx, w.Cluster, fakecluster.FirstImage, io.Discard))
		if !strings.Contains(w.Output.String(), "Flux manages") {
			t.Errorf("no warning in %q", &w.Output)
		}
	})
}
