package status

import (
	"context"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func TestStatus(t *testing.T) {
	for _, tc := range []struct {
		name, fixture string
		arrange       func(*fakecluster.World)
		output, err   string
	}{
		{"well", "format-1.yaml", func(*fakecluster.World) {}, "coredns-podptr-2   true    v1.15.0-podptr.1   synced   7\n\nThe Corefile is in step", ""},
		{"not installed", "stock.yaml", func(*fakecluster.World) {}, "coredns-0   true    1.12.1    absent   -", "nothing was installed"},
		{"drift", "format-1.yaml", func(w *fakecluster.World) { w.EditCorefile("coredns", "errors", "log") }, "-    errors\n+    log\n", "has drifted"},
		{"stock is back", "format-1.yaml", func(w *fakecluster.World) {
			w.EditDeployment("coredns", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(1)) })
		}, "absent", "pod coredns-0 runs without podptr"},
		{"unsynced", "format-1.yaml", func(w *fakecluster.World) {
			w.EditDeployment(installation.Name, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = fakecluster.UnsyncedImage })
		}, "syncing", "has not synced"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			fakecluster.Run(t, tc.fixture, func(ctx context.Context, w *fakecluster.World) {
				tc.arrange(w)
				var out strings.Builder
				if err := Run(ctx, w.Cluster, &out); tc.err == "" {
					w.OK(err)
				} else {
					w.WantError(err, tc.err)
				}
				if !strings.Contains(out.String(), tc.output) {
					t.Errorf("got:\n%s\nwant it to have:\n%s", &out, tc.output)
				}
			})
		})
	}
}
