package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podptr/podptr/internal/cli/status"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

// These tests have the cases in which a command once took what it had not seen for absent.

func wantFailure(w *world, line string, says ...string) {
	w.T.Helper()
	before := w.Dump()
	stdout, stderr, code := podptr(w, line)
	for _, want := range says {
		if code == 0 || !strings.Contains(stderr, want) || strings.Contains(stdout+stderr, "not installed") || strings.Contains(stderr, "install --") {
			w.T.Errorf("%s exits with %d, and should fail with %q:\n%s%s", line, code, want, stdout, stderr)
		}
	}
	w.WantDump(before)
}

func failReads(w *world, containing string, err error) {
	w.FailRead = func(read string) error {
		if strings.Contains(read, containing) {
			return err
		}
		return nil
	}
}

func TestTheStandalonesPodsCannotBeListed(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
		installStandalone(w)
		failReads(w, "list pods podptr", apierrors.NewInternalError(errors.New("etcd is down")))
		for _, line := range []string{"uninstall", "uninstall --force", "status"} {
			wantFailure(w, line, "cannot list the pods of Service podptr/podptr", "etcd is down")
		}
	})
}

func TestUninstallWithoutRightsInKubeSystem(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
		installations["forwarded standalone"].arrange(w)
		failReads(w, " kube-system", apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by RBAC")))
		for _, line := range []string{"uninstall", "uninstall -n podptr"} {
			wantFailure(w, line, "cannot tell whether cluster DNS forwards a zone to podptr: cannot list the Services of namespace kube-system", "--force")
		}
		if out := mustRun(w, "uninstall --force"); !strings.Contains(out, "The standalone podptr is removed") {
			t.Errorf("got:\n%s", out)
		}
	})
}

func TestANamespaceWithoutDNS(t *testing.T) {
	for installation, service := range map[string]string{"replacement": "kube-system/kube-dns", "unused standalone": "podptr/podptr"} {
		fakecluster.Run(t, installations[installation].fixture, func(_ context.Context, w *world) {
			installations[installation].arrange(w)
			for _, line := range []string{"uninstall -n db", "uninstall --dry-run -n db", "status -n db", "configure -n db --set 'wait 2s'"} {
				wantFailure(w, line, "namespace db has no DNS Service, and podptr runs behind Service "+service, "Leave out -n")
			}
		})
	}
	t.Run("where podptr has gone", func(t *testing.T) {
		fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
			if out := mustRun(w, "uninstall -n podptr"); out != "podptr is not installed.\n" {
				t.Errorf("got %q", out)
			}
		})
	})
}

func TestAFirstInstallInTheStandalonesNamespaceFindsClusterDNS(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
		wantFailure(w, "install --standalone -n db --image "+fakecluster.FirstImage, "none serves port 53 in namespace db")
		mustRun(w, "install --standalone -n podptr --route forward --image "+fakecluster.FirstImage)
		if got := w.ConfigMap("podptr").Data["Corefile"]; !strings.Contains(got, "forward . "+fakecluster.ClusterDNSIP) {
			t.Errorf("got the Corefile:\n%s", got)
		}
	})
}

func TestCheckReadsClusterDNSOnce(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(_ context.Context, w *world) {
		for i := range 20 {
			w.AddEtcd("db", fmt.Sprint("etcd", i))
		}
		lists := 0
		w.FailRead = func(read string) error {
			if strings.HasPrefix(read, "list pods kube-system") {
				lists++
			}
			return nil
		}
		if stdout, _, _ := podptr(w, "check -A"); strings.Count(stdout, "\ndb ") != 20 || lists != 1 {
			t.Errorf("it listed the pods of cluster DNS %d times for:\n%s", lists, stdout)
		}
	})
}

func TestStatusRunsDoNotCountEachOthersProbes(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *world) {
		installations["forwarded standalone"].arrange(w)
		w.DialTime = 10 * time.Millisecond
		var runs sync.WaitGroup
		for i := range 20 {
			runs.Go(func() {
				time.Sleep(time.Duration(i) * 7 * time.Millisecond)
				if report, err := status.Inspect(ctx, w.Env); err != nil || !report.Healthy {
					t.Errorf("got %+v and the error %v", report, err)
				}
			})
		}
		runs.Wait()
	})
}

// Another run's probes of the zone that is forwarded must not hide the one that is not.
func TestTwoStatusRunsBothSeeAMissingRange(t *testing.T) {
	for offset := range 12 {
		fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *world) {
			installations["forwarded standalone"].arrange(w)
			w.AddPod("web", []string{"10.245.0.2"})
			w.DialTime = 10 * time.Millisecond
			var runs sync.WaitGroup
			for i := range 2 {
				runs.Go(func() {
					time.Sleep(time.Duration(i*offset) * 7 * time.Millisecond)
					if report, err := status.Inspect(ctx, w.Env); err != nil || len(report.Problems) != 1 || report.Problems[0].Code != "range-missing" {
						t.Errorf("got %+v and the error %v", report, err)
					}
				})
			}
			runs.Wait()
		})
	}
}
