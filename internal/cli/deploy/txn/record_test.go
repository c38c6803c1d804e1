package txn_test

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/cli/status"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func healthy(ctx context.Context, w *fakecluster.World) error {
	report, err := status.Inspect(ctx, w.Env)
	if err != nil {
		return err
	}
	return report.Err()
}

func TestFormat1StillOpens(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.OK(healthy(ctx, w))

		// Other hashes would take the copy for edited. All that an upgrade adds is GOMEMLIMIT, and stock's annotations.
		cm, d := w.ConfigMap(clusterdns.Name), w.Deployment(clusterdns.Name)
		w.OK(install.Run(ctx, w.Env, install.Options{}))
		upgraded := w.Deployment(clusterdns.Name)
		container := &upgraded.Spec.Template.Spec.Containers[0]
		if len(container.Env) != 1 || container.Env[0].Name != "GOMEMLIMIT" {
			t.Errorf("got the environment %v, want GOMEMLIMIT", container.Env)
		}
		container.Env = nil
		if diff := cmp.Diff(cm, w.ConfigMap(clusterdns.Name)) + cmp.Diff(d, upgraded); diff != "" {
			t.Errorf("the upgrade changed more (-before +after):\n%s", diff)
		}

		before := w.Dump()
		w.OK(install.Run(ctx, w.Env, install.Options{}))
		w.WantDump(before)

		w.OK(uninstall.Run(ctx, w.Env))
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
				w.EditDeployment(clusterdns.Name, func(d *appsv1.Deployment) { d.Annotations[tc.key] = tc.value })
				for _, err := range []error{install.Run(ctx, w.Env, install.Options{Image: fakecluster.SecondImage}), uninstall.Run(ctx, w.Env), healthy(ctx, w)} {
					w.WantError(err, tc.want)
				}
				if len(w.Writes) > 0 {
					t.Errorf("it wrote %v", w.Writes)
				}
			})
		})
	}
}
