package txn_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func TestOneCommandAtATime(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
		before := w.Dump()
		colleague := *w.Env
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
			w.WantError(uninstall.Run(w.Context(), w.Env), "another command (install) is changing cluster DNS")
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
		w.WantError(installing(fakecluster.FirstImage)(ctx, w.Env), "has taken this command's lock")
		if later := w.Writes[writesThen:]; len(later) > 0 {
			t.Errorf("it went on to write %v", later)
		}
	})
}

func TestPlanMadeBeforeTheLockIsNotTrusted(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.Before = func(request string) {
			if request == "lock" && len(w.Writes) == 0 {
				w.Scale("coredns", 1) // by a command that finished just in time
			}
		}
		w.WantError(installing(fakecluster.SecondImage)(ctx, w.Env), "has scaled Deployment coredns from 0 to 1")
	})
}

func TestOfTwoCommandsThatFindTheLockFreeOneGetsIt(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		renewals := 0
		w.Before = func(request string) { // the other takes it between this one's read and write, and keeps renewing it
			if renewals > 0 || request == "lock" {
				renewals++
				w.EditDeployment("coredns", func(d *appsv1.Deployment) {
					if lock := d.Labels[fakecluster.LockLabel]; lock == "" || strings.HasPrefix(lock, "uninstall") {
						d.Labels[fakecluster.LockLabel] = fmt.Sprint("uninstall.other.", renewals)
					}
				})
			}
		}
		w.WantError(installing(fakecluster.FirstImage)(ctx, w.Env), "another command (uninstall) is changing cluster DNS")
	})
}

func TestResumedUninstallSparesANewerInstallation(t *testing.T) {
	for _, suspendedAt := range []string{"delete deployments", "delete configmaps"} {
		t.Run(suspendedAt, func(t *testing.T) {
			fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
				cm, d := w.ConfigMap(clusterdns.Name), w.Deployment(clusterdns.Name)
				var newer string
				w.Before = func(request string) {
					if request != suspendedAt || newer != "" {
						return
					}
					_ = w.API.AppsV1().Deployments(d.Namespace).Delete(ctx, d.Name, metav1.DeleteOptions{}) // it may have gone
					w.Delete("configmaps/" + cm.Name)
					_, cmErr := w.API.CoreV1().ConfigMaps(cm.Namespace).Create(ctx, cm, metav1.CreateOptions{})
					_, dErr := w.API.AppsV1().Deployments(d.Namespace).Create(ctx, d, metav1.CreateOptions{})
					w.OK(errors.Join(cmErr, dErr))
					w.EditDeployment("coredns", func(d *appsv1.Deployment) {
						d.Spec.Replicas = new(int32(0))
						delete(d.Labels, fakecluster.LockLabel)
					})
					newer = w.Dump()
				}
				w.WantError(uninstall.Run(ctx, w.Env), "has taken this command's lock")
				w.WantDump(newer)
			})
		})
	}
}
