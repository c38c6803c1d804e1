package install

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// inWorld runs test on a fake clock, with a context that times out as the command's does.
func inWorld(t *testing.T, fixture string, test func(context.Context, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		test(ctx, newWorld(t, fixture))
	})
}

func TestInstallAndUninstall(t *testing.T) {
	inWorld(t, "stock.yaml", func(ctx context.Context, w *world) {
		original, stock, stockConfig := w.dump(), w.deployment("coredns"), w.configMap("coredns")
		w.ok(w.Install(ctx, firstImage))

		stock.Spec.Replicas = new(int32(0))
		if diff := cmp.Diff(stock.Spec, w.deployment("coredns").Spec) + cmp.Diff(stockConfig, w.configMap("coredns")); diff != "" {
			t.Errorf("stock changed in more than its replicas:\n%s", diff)
		}
		d := w.deployment(name)
		if d.Labels["k8s-app"] != "" || d.Spec.Template.Labels["k8s-app"] != "kube-dns" {
			t.Errorf("labels %v and pod labels %v: kubeadm needs k8s-app on the pods alone", d.Labels, d.Spec.Template.Labels)
		}
		if replicas(d) != 3 || d.Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue() != 0 {
			t.Errorf("got %d replicas and %v, want 3 and none unavailable", replicas(d), d.Spec.Strategy)
		}
		w.ok(w.Uninstall(ctx))
		w.wantDump(original)
	})
}

// TestEveryFault breaks each write of each command in each way.
func TestEveryFault(t *testing.T) {
	errKilled := apierrors.NewUnauthorized("killed")
	commands := []struct {
		name, fixture string
		run           func(context.Context, *world) error
	}{
		{"install", "stock.yaml", func(ctx context.Context, w *world) error { return w.Install(ctx, firstImage) }},
		{"upgrade", "format-1.yaml", func(ctx context.Context, w *world) error { return w.Install(ctx, secondImage) }},
		{"uninstall", "format-1.yaml", func(ctx context.Context, w *world) error { return w.Uninstall(ctx) }},
	}
	faults := map[string]func(write func() error, interrupt func()) error{
		"refused":     func(func() error, func()) error { return apierrors.NewBadRequest("a webhook says no") },
		"reply lost":  func(write func() error, _ func()) error { return errors.Join(write(), io.ErrUnexpectedEOF) },
		"interrupted": func(write func() error, interrupt func()) error { interrupt(); return write() },
		"killed":      func(func() error, func()) error { return errKilled }, // and every write after it
	}
	for _, command := range commands {
		var writes int
		var finished string
		prepare := func(w *world) { w.editCorefile("coredns", "errors", "log") }
		inWorld(t, command.fixture, func(ctx context.Context, w *world) {
			prepare(w)
			w.ok(command.run(ctx, w))
			writes, finished = len(w.writes), w.dump()
		})
		for kind, fault := range faults {
			t.Run(command.name+"/"+kind, func(t *testing.T) {
				for n := 1; n <= writes; n++ {
					inWorld(t, command.fixture, func(ctx context.Context, w *world) {
						prepare(w)
						before, healthy := w.dump(), w.intercept
						faulty, interrupt := context.WithCancel(ctx)
						defer interrupt()
						w.intercept = func(write func() error) error {
							if len(w.writes) == n || len(w.writes) > n && kind == "killed" {
								return fault(write, interrupt)
							}
							return write()
						}
						switch err := command.run(faulty, w); {
						case err == nil:
							w.wantDump(finished)
						case kind != "killed" && !strings.Contains(err.Error(), "run uninstall again"):
							w.wantDump(before)
						}
						w.intercept = healthy
						w.ok(command.run(ctx, w))
						w.wantDump(finished)
					})
				}
			})
		}
	}
}

func TestBadImageGetsNoQueries(t *testing.T) {
	for image, cause := range map[string]string{
		missingImage:  "cannot get the image example.org/missing:1: ErrImagePull: not found",
		crashingImage: "exited with code 1 (Error); its log ends:\n  Unknown directive",
		deafImage:     "it answers SERVFAIL",
		unsyncedImage: "has not synced",
	} {
		for _, fixture := range []string{"stock.yaml", "format-1.yaml"} {
			t.Run(image+"/"+fixture, func(t *testing.T) {
				inWorld(t, fixture, func(ctx context.Context, w *world) {
					before := w.dump()
					w.wantError(w.Install(ctx, image), cause)
					w.wantDump(before)
				})
			})
		}
	}
}

func TestUpgradeKeepsTheOperatorsWork(t *testing.T) {
	inWorld(t, "format-1.yaml", func(ctx context.Context, w *world) {
		w.editDeployment(name, func(d *appsv1.Deployment) {
			d.Spec.Replicas, d.Spec.Template.Spec.PriorityClassName = new(int32(5)), "high"
		})
		w.editCorefile("coredns", "errors", "log")
		w.ok(w.Install(ctx, secondImage))
		if got := w.configMap(name).Data["Corefile"]; !strings.Contains(got, "alias svc db") || !strings.Contains(got, "log") {
			t.Errorf("the options or stock's change are missing from:\n%s", got)
		}
		d := w.deployment(name)
		if pod := d.Spec.Template.Spec; replicas(d) != 5 || pod.PriorityClassName != "high" || pod.Containers[0].Image != secondImage {
			t.Errorf("got %d replicas of %+v", replicas(d), pod)
		}
		w.ok(w.Uninstall(ctx))
		if got := replicas(w.deployment("coredns")); got != 5 {
			t.Errorf("stock came back with %d replicas, want the 5 that served before", got)
		}
	})
}

func TestEditsToTheCopyAreNotLost(t *testing.T) {
	for remedy, apply := range map[string]func(*world){
		"made in stock too": func(w *world) { w.editCorefile("coredns", "errors", "log") },
		"given up": func(w *world) {
			cm := w.configMap(name)
			delete(cm.Annotations, annotationCopy)
			must(w.api.CoreV1().ConfigMaps(namespace).Update(w.t.Context(), cm, metav1.UpdateOptions{}))
		},
	} {
		t.Run(remedy, func(t *testing.T) {
			inWorld(t, "format-1.yaml", func(ctx context.Context, w *world) {
				w.editCorefile(name, "errors", "log")
				w.wantError(w.Install(ctx, secondImage), "-    log\n+    errors\n")
				apply(w)
				w.ok(w.Install(ctx, secondImage))
			})
		})
	}
}

func TestUninstallKeepsPodptrUnlessStockWorks(t *testing.T) {
	inWorld(t, "format-1.yaml", func(ctx context.Context, w *world) {
		w.editDeployment("coredns", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = crashingImage })
		before := w.dump()
		w.wantError(w.Uninstall(ctx), "exited with code 1")
		w.wantDump(before)

		must(0, w.api.AppsV1().Deployments(namespace).Delete(ctx, "coredns", metav1.DeleteOptions{}))
		w.wantError(w.Uninstall(ctx), "kube-system/coredns no longer exists")
	})
}

func TestUninstallWithAnUnreadableCorefile(t *testing.T) {
	inWorld(t, "format-1.yaml", func(ctx context.Context, w *world) {
		w.editCorefile("coredns", "cluster.local", "{$DOMAIN}")
		w.ok(w.Uninstall(ctx))
		if replicas(w.deployment("coredns")) != 3 || !strings.Contains(w.log.String(), "going by readiness alone") {
			t.Errorf("want stock back, with a warning; got:\n%s", &w.log)
		}
	})
}

func TestRecoveryFromADeletedDeployment(t *testing.T) {
	inWorld(t, "format-1.yaml", func(ctx context.Context, w *world) {
		must(0, w.api.AppsV1().Deployments(namespace).Delete(ctx, name, metav1.DeleteOptions{}))
		w.ok(w.Install(ctx, firstImage))
		if got := replicas(w.deployment(name)); got != 3 {
			t.Errorf("got %d replicas, want the 3 that the ConfigMap records", got)
		}
	})
}

func TestCloneRunsOurImage(t *testing.T) {
	inWorld(t, "stock.yaml", func(ctx context.Context, w *world) {
		w.editDeployment("coredns", func(d *appsv1.Deployment) {
			c := &d.Spec.Template.Spec.Containers[0]
			c.Command, c.Args, c.ReadinessProbe = []string{"/usr/bin/coredns", "-conf"}, c.Args[1:], nil
			c.SecurityContext = &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
		})
		w.ok(w.Install(ctx, firstImage))
		c := w.deployment(name).Spec.Template.Spec.Containers[0]
		if c.Command != nil || !slices.Equal(c.Args, []string{"-conf", "/etc/coredns/Corefile"}) ||
			c.ReadinessProbe.TCPSocket.Port.IntValue() != 53 || !slices.Contains(c.SecurityContext.Capabilities.Add, "NET_BIND_SERVICE") {
			t.Errorf("got %+v, want the image's entrypoint, a probe and the bind capability", c)
		}
	})
}

func TestDryRunIsWhatInstallDoes(t *testing.T) {
	var manifests strings.Builder
	var installed string
	inWorld(t, "stock.yaml", func(ctx context.Context, w *world) {
		w.ok(w.DryRun(ctx, firstImage, &manifests))
		if len(w.writes) > 0 {
			t.Errorf("it wrote %v", w.writes)
		}
		w.ok(w.Install(ctx, firstImage))
		installed = w.dump()
	})
	inWorld(t, "stock.yaml", func(_ context.Context, w *world) {
		for doc := range strings.SplitSeq(manifests.String(), "\n---\n") {
			w.add(doc)
		}
		w.editDeployment("coredns", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
		w.wantDump(installed)
	})
}
