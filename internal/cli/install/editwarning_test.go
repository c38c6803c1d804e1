package install

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

// e2e/cli/install shows what the API server makes of these objects.
func TestTheEditWarningComesAndGoesWithTheReplacement(t *testing.T) {
	both := []string{"policy coredns-podptr.kube-system", "binding coredns-podptr.kube-system"}
	want := func(w *fakecluster.World, names []string) {
		w.T.Helper()
		if got := w.EditWarnings(); !slices.Equal(got, names) {
			w.T.Errorf("got %q, want %q, after:\n%s", got, names, &w.Output)
		}
	}
	for _, fixture := range []string{"stock.yaml", "format-1.yaml"} {
		fakecluster.Run(t, fixture, func(_ context.Context, w *fakecluster.World) {
			for range 2 {
				w.OK(Run(w.Context(), w.Again(), first))
				want(w, both)
			}
			w.OK(uninstall.Run(w.Context(), w.Again()))
			want(w, nil)
		})
	}
	t.Run("rolled back", func(t *testing.T) {
		fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
			ctx, interrupt := context.WithCancel(ctx)
			w.Before = func(request string) {
				if request == "create validatingadmissionpolicybindings" {
					interrupt()
				}
			}
			w.WantError(Run(ctx, w.Env, first), "as it was before")
			want(w, nil)
		})
	})
	t.Run("without the right", func(t *testing.T) {
		fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
			w.Intercept = func(write func() error) error {
				if w.Writes[len(w.Writes)-1] == "create validatingadmissionpolicies" {
					return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by RBAC"))
				}
				return write()
			}
			w.OK(Run(ctx, w.Env, first))
			if want(w, nil); !strings.Contains(w.Output.String(), "Warning: kubectl will not say that edits") {
				t.Errorf("got:\n%s", &w.Output)
			}
		})
	})
}
