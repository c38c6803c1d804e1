package txn_test

import (
	"context"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func underFlux(deployment string) func(*fakecluster.World) {
	return func(w *fakecluster.World) {
		w.EditDeployment(deployment, func(d *appsv1.Deployment) {
			metav1.SetMetaDataLabel(&d.ObjectMeta, "kustomize.toolkit.fluxcd.io/name", "dns")
		})
	}
}

func withStubZone(w *fakecluster.World) {
	w.EditCorefile(clusterdns.Name, ".:53", "corp.example.org {\n    forward . 192.0.2.1\n}\n.:53")
}

func TestAGuardHoldsOnEveryPath(t *testing.T) {
	configMapUnderArgo := func(w *fakecluster.World) {
		cm := w.ConfigMap(clusterdns.Name)
		cm.Annotations["argocd.argoproj.io/tracking-id"] = "dns"
		_, err := w.API.CoreV1().ConfigMaps(cm.Namespace).Update(w.T.Context(), cm, metav1.UpdateOptions{})
		w.OK(err)
	}
	upgrading := installing(fakecluster.SecondImage)
	for name, tc := range map[string]struct {
		arrange func(*fakecluster.World)
		run     command
		want    string // empty if the command goes ahead
	}{
		"upgrade, stock under Flux":       {underFlux("coredns"), upgrading, "to 0 in a later commit"},
		"upgrade, podptr under Flux":      {underFlux(clusterdns.Name), upgrading, "Flux manages kube-system/coredns-podptr"},
		"upgrade, ConfigMap under Argo":   {configMapUnderArgo, upgrading, "install --dry-run"},
		"upgrade, stub zone":              {withStubZone, upgrading, "-corp.example.org {"},
		"configure, stock under Flux":     {underFlux("coredns"), configuring, ""},
		"configure, podptr under Flux":    {underFlux(clusterdns.Name), configuring, "in the Corefile in the repository of Flux"},
		"configure, stub zone":            {withStubZone, configuring, ""},
		"uninstall, stock under Flux":     {underFlux("coredns"), uninstall.Run, "commit 3 replicas for Deployment coredns"},
		"uninstall, ConfigMap under Argo": {configMapUnderArgo, uninstall.Run, "Argo CD manages"},
		"uninstall, stub zone":            {withStubZone, uninstall.Run, "-corp.example.org {"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
				if tc.arrange(w); tc.want != "" {
					if w.WantError(tc.run(ctx, w.Env), tc.want); len(w.Writes) > 0 {
						t.Errorf("it wrote %v first", w.Writes)
					}
					w.Force = true
				}
				w.OK(tc.run(ctx, w.Env))
			})
		})
	}
}

func TestNoGuardKeepsAClusterWithoutDNS(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		underFlux("coredns")(w)
		withStubZone(w)
		w.SetImage(clusterdns.Name, fakecluster.CrashingImage)
		w.WantError(uninstall.Run(ctx, w.Env), "nothing was deleted")
		if w.ConfigMap(clusterdns.Name); w.Serving() != replicas {
			t.Errorf("%d pods serve", w.Serving())
		}
	})
}
