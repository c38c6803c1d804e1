package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func TestStatusWait(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(_ context.Context, w *world) {
		w.SetImage(clusterdns.Name, fakecluster.UnsyncedImage)
		start := time.Now()
		stdout, stderr, code := podptr(w, "status --wait --timeout 1m -o json")
		if code != 1 || time.Since(start) != time.Minute || strings.Count(stdout, `"healthy": false`) != 1 || !strings.Contains(stderr, "timed out after 1m0s") || !strings.Contains(stderr, "has not synced") {
			t.Errorf("it exits with %d after %s:\n%s%s", code, time.Since(start), stdout, stderr)
		}

		// It outlasts an API server that is down, too.
		start = time.Now()
		w.SetImage(clusterdns.Name, fakecluster.FirstImage)
		w.FailRead = func(string) error {
			if time.Since(start) < 30*time.Second {
				return apierrors.NewServiceUnavailable("starting")
			}
			return nil
		}
		if out := mustRun(w, "status --wait --timeout 1m"); time.Since(start) > 35*time.Second || !strings.Contains(out, "synced") {
			t.Errorf("after %s, got:\n%s", time.Since(start), out)
		}
	})
}

func TestUninstallDryRunListsWhatUninstallDeletes(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange func(*world)
		says    string
	}{
		"a replacement": {
			func(w *world) { mustRun(w, "install --image "+fakecluster.FirstImage) },
			"Would scale Deployment kube-system/coredns from 0 to 3.\nWould delete:\n  Deployment kube-system/coredns-podptr\n  ConfigMap kube-system/coredns-podptr\n",
		},
		"a standalone in use": {func(w *world) {
			installStandalone(w)
			w.AddPod("etcd-0", []string{"10.244.1.2"}, fakecluster.StandaloneIP)
			w.AddPod("etcd-1", []string{"10.244.1.3"}, "192.0.2.1", fakecluster.StandaloneIP)
			w.Add(`{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": "db", "name": "asleep"},
				"spec": {"template": {"spec": {"dnsConfig": {"nameservers": ["` + fakecluster.StandaloneIP + `"]}}}}}`)
		}, "  Pod db/etcd-0\n  Pod db/etcd-1\n  StatefulSet db/asleep\nWould delete:\n"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
				tc.arrange(w)
				w.Writes = nil
				out := mustRun(w, "uninstall --dry-run")
				if len(w.Writes) > 0 || !strings.Contains(out, tc.says) {
					t.Errorf("it wrote %v, and should say %q:\n%s", w.Writes, tc.says, out)
				}
				_, list, _ := strings.Cut(out, "Would delete:\n")
				list, _, _ = strings.Cut(list, "Warning")
				before := w.Names().Len() + len(w.EditWarnings())
				mustRun(w, "uninstall --force")
				if deleted := before - w.Names().Len() - len(w.EditWarnings()); strings.Count(list, "\n") != deleted {
					t.Errorf("uninstall has deleted %d objects, and the dry run lists:\n%s", deleted, list)
				}
			})
		})
	}
}

// The time-out passes during each read in turn. The command must fail, and take no longer than its rollback needs.
func TestTheTimeOutEndsEveryPhase(t *testing.T) {
	for _, tc := range []struct{ installation, line string }{
		{"none", "install --image " + fakecluster.FirstImage},
		{"none", "install --standalone --route forward --image " + fakecluster.FirstImage},
		{"replacement", "configure --set 'wait 2s'"},
		{"replacement", "uninstall"},
		{"unused standalone", "uninstall"},
		{"forwarded standalone", "status"},
		{"direct standalone", "uninstall --dry-run"},
	} {
		t.Run(tc.installation+"/"+tc.line, func(t *testing.T) {
			t.Parallel()
			start := arranged(t, tc.installation)
			// run interrupts the command at its nth read, and reports whether there was one. Repeats between two writes do not count.
			run := func(n int) (reached bool) {
				synctest.Test(t, func(t *testing.T) {
					w := start.Copy(t)
					ctx, interrupt := context.WithCancelCause(t.Context())
					defer interrupt(nil)
					var at time.Time
					seen, readsAfter := map[string]bool{}, 0
					w.FailRead = func(read string) error {
						writes := slices.DeleteFunc(slices.Clone(w.Writes), func(write string) bool { return write == "lock" })
						seen[fmt.Sprint(len(writes), trialName.ReplaceAllString(read, ""))] = true
						if reached {
							readsAfter++
						} else if len(seen) == n {
							reached, at = true, time.Now()
							interrupt(errors.New("time is up"))
						}
						return nil
					}
					stdout, stderr, code := podptrUntil(ctx, w, tc.line)
					wasAsGoodAsDone := code == 0 && readsAfter <= 3 && time.Since(at) == 0
					if reached && !wasAsGoodAsDone && (code == 0 || !strings.Contains(stderr, "time is up") || time.Since(at) > 10*time.Second) {
						t.Errorf("interrupted at read %d, it makes %d more and exits with %d after %s:\n%s%s", n, readsAfter, code, time.Since(at), stdout, stderr)
					}
				})
				return reached
			}
			n := 1
			for run(n) {
				n++
			}
		})
	}
}
