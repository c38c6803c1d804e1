package installation_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func TestOneCommandAtATime(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
		before := w.Dump()
		colleague := *w.Cluster
		colleague.Log = io.Discard
		var first sync.WaitGroup
		first.Go(func() {
			// It outlasts the lock's expiry, waiting for the trial pod to sync.
			ctx, cancel := context.WithTimeout(w.T.Context(), 2*time.Minute)
			defer cancel()
			if err := installing(fakecluster.UnsyncedImage)(ctx, &colleague); !strings.Contains(fmt.Sprint(err), "has not synced") {
				t.Errorf("the first command was disturbed: %v", err)
			}
		})
		for range 3 {
			synctest.Wait()
			w.WantError(uninstall.Run(w.Context(), w.Cluster), "another command (install) is changing cluster DNS")
			time.Sleep(30 * time.Second)
		}
		first.Wait()
		w.WantDump(before)
	})
}

func TestSuspendedCommandWritesNothingMore(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		var writesThen int
		w.Intercept = func(write func() error) error {
			if w.Writes[len(w.Writes)-1] == "create deployments" {
				w.EditDeployment("coredns", func(d *appsv1.Deployment) { d.Labels[fakecluster.LockLabel] = "uninstall.other.1" })
				writesThen = len(w.Writes)
			}
			return write()
		}
		w.WantError(installing(fakecluster.FirstImage)(ctx, w.Cluster), "has taken this command's lock")
		if later := w.Writes[writesThen:]; len(later) > 0 {
			t.Errorf("it went on to write %v", later)
		}
	})
}

func TestPlanMadeBeforeTheLockIsNotTrusted(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.Intercept = func(write func() error) error {
			w.Scale("coredns", 1) // by a command that finished just in time
			return write()
		}
		w.WantError(installing(fakecluster.SecondImage)(ctx, w.Cluster), "someone else has just changed cluster DNS")
	})
}
