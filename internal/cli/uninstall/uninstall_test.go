package uninstall

import (
	"context"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func TestUninstallKeepsPodptrUnlessOriginalWorks(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.EditDeployment("coredns", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = fakecluster.CrashingImage })
		before := w.Dump()
		w.WantError(Run(ctx, w.Env), "exited with code 1")
		w.WantDump(before)

		w.OK(w.API.AppsV1().Deployments(w.Namespace).Delete(ctx, "coredns", metav1.DeleteOptions{}))
		w.WantError(Run(ctx, w.Env), "kube-system/coredns no longer exists")
	})
}

func TestUninstallWithAnUnreadableCorefile(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.EditCorefile("coredns", "cluster.local", "{$DOMAIN}")
		w.OK(Run(ctx, w.Env))
		if clusterdns.Replicas(w.Deployment("coredns")) != 3 || !strings.Contains(w.Output.String(), "going by readiness alone") {
			t.Errorf("want stock back, with a warning; got:\n%s", &w.Output)
		}
	})
}

func TestUninstallAfterDeletionByHand(t *testing.T) {
	for name, tc := range map[string]struct {
		upgraded bool
		want     int
	}{
		"stock's annotation has the replicas": {true, 3},
		"stock has no annotation":             {false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
				if tc.upgraded {
					w.OK(install.Run(ctx, w.Env, install.Options{}))
				}
				w.Delete("deployments/coredns-podptr", "configmaps/coredns-podptr")
				w.OK(Run(ctx, w.Env))
				if left := w.Deployment("coredns").Annotations; w.Serving() != tc.want || len(left) > 0 {
					t.Errorf("%d pods serve, and stock has the annotations %v; want %d and none", w.Serving(), left, tc.want)
				}
			})
		})
	}
}

func TestUninstallWithNothingInstalled(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.KeepPending("coredns-2")
		before := w.Dump()
		w.OK(Run(ctx, w.Env))
		w.WantDump(before)

		w.SetImage("coredns", fakecluster.CrashingImage)
		w.WantError(Run(ctx, w.Env), "exited with code 1")
	})
}
