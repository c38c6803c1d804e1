package install

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
)

func TestFormat1StillOpens(t *testing.T) {
	inWorld(t, "format-1.yaml", func(ctx context.Context, w *world) {
		w.ok(w.Status(ctx, io.Discard))

		// Other hashes would restart every pod, or take the copy for edited.
		before := w.dump()
		w.ok(w.Install(ctx, firstImage))
		w.wantDump(before)
		if slices.Contains(w.writes, "update deployments") || slices.Contains(w.writes, "update configmaps") {
			t.Errorf("install with nothing to do wrote %v", w.writes)
		}

		w.ok(w.Uninstall(ctx))
		w.wantDump(newWorld(w.t, "stock.yaml").dump())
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
			inWorld(t, "format-1.yaml", func(ctx context.Context, w *world) {
				w.editDeployment(name, func(d *appsv1.Deployment) { d.Annotations[tc.key] = tc.value })
				for _, err := range []error{w.Install(ctx, secondImage), w.Uninstall(ctx), w.Status(ctx, io.Discard)} {
					w.wantError(err, tc.want)
				}
				if len(w.writes) > 0 {
					t.Errorf("it wrote %v", w.writes)
				}
			})
		})
	}
}

func TestStatus(t *testing.T) {
	for _, tc := range []struct {
		name, fixture string
		arrange       func(*world)
		output, err   string
	}{
		{"well", "format-1.yaml", func(*world) {}, "coredns-podptr-2   true    v1.15.0-podptr.1   synced   7\n\nThe Corefile is in step", ""},
		{"not installed", "stock.yaml", func(*world) {}, "coredns-0   true    1.12.1    absent   -", "nothing was installed"},
		{"drift", "format-1.yaml", func(w *world) { w.editCorefile("coredns", "errors", "log") }, "-    errors\n+    log\n", "has drifted"},
		{"stock is back", "format-1.yaml", editStock(func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(1)) }), "absent", "pod coredns-0 runs without podptr"},
		{"unsynced", "format-1.yaml", func(w *world) {
			w.editDeployment(name, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = unsyncedImage })
		}, "syncing", "has not synced"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			inWorld(t, tc.fixture, func(ctx context.Context, w *world) {
				tc.arrange(w)
				var out strings.Builder
				if err := w.Status(ctx, &out); tc.err == "" {
					w.ok(err)
				} else {
					w.wantError(err, tc.err)
				}
				if !strings.Contains(out.String(), tc.output) {
					t.Errorf("got:\n%s\nwant it to have:\n%s", &out, tc.output)
				}
			})
		})
	}
}
