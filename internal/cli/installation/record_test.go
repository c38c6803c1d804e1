package installation_test

import (
	"context"
	"io"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/cli/status"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func TestFormat1StillOpens(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.OK(status.Run(ctx, w.Cluster, io.Discard))

		// Other hashes would restart every pod, or take the copy for edited.
		before := w.Dump()
		w.OK(install.Run(ctx, w.Cluster, fakecluster.FirstImage))
		w.WantDump(before)
		if slices.Contains(w.Writes, "update deployments") || slices.Contains(w.Writes, "update configmaps") {
			t.Errorf("install with nothing to do wrote %v", w.Writes)
		}

		w.OK(uninstall.Run(ctx, w.Cluster))
		w.WantDump(fakecluster.New(w.T, "stock.yaml").Dump())
	})
}

func TestUnreadableRecord(t *testing.T) {
	for _, tc := range []struct{ key, value, want string }{
		{"podptr.github.io/format", "2", "has format 2, and this kubectl podptr knows formats up to 1; use a newer release"},
		{"podptr.github.io/format", "one", `annotation podptr.github.io/format is "one"`},
		{"podptr.github.io/stock-replicas", "0", `annotation podptr.github.io/stock-replicas is "0"`},
		{"podptr.github.io/stock-deployment", "", `annotation podptr.github.io/stock-deployment is ""`},
	} {
		t.Run(tc.key+"="+tc.value, func(t *testing.T) {
			fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
				w.EditDeployment(installation.Name, func(d *appsv1.Deployment) { d.Annotations[tc.key] = tc.value })
				for _, err := range []error{install.Run(ctx, w.Cluster, fakecluster.SecondImage), uninstall.Run(ctx, w.Cluster), status.Run(ctx, w.Cluster, io.Discard)} {
					w.WantError(err, tc.want)
				}
				if len(w.Writes) > 0 {
					t.Errorf("it wrote %v", w.Writes)
				}
			})
		})
	}
}
