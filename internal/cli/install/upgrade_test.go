package install

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

// asReleased turns a standalone into what v1.15.0-podptr.2 installed, with an option.
func asReleased(w *fakecluster.World) {
	w.OK(Standalone(w.Context(), w.Env, forwardingCapable))
	released, err := os.ReadFile("../deploy/corefiles/v1.15.0-podptr.2")
	w.OK(err)
	putReleasedCorefile(w, string(released))
	w.EditCorefile("podptr", "    podptr\n", "    # for the old certificate\n    podptr 10.244.0.0/16 {\n        alias svc db\n    }\n")
	w.EditDeployment("podptr", func(d *appsv1.Deployment) { d.Spec.Template.Spec.PriorityClassName = "podptr" })
	w.Add(`{"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "podptr", "labels": {"podptr.github.io/role": "standalone"}}}`)
	w.OK(w.API.SchedulingV1().PriorityClasses().Delete(w.Context(), "podptr-nonpreempting", metav1.DeleteOptions{}))
	w.OK(w.API.NetworkingV1().NetworkPolicies("podptr").Delete(w.Context(), "podptr", metav1.DeleteOptions{}))
}

// putReleasedCorefile gives the standalone a Corefile as the releases up to v1.15.0-podptr.3 stored it, without a hash.
func putReleasedCorefile(w *fakecluster.World, text string) {
	cm := w.ConfigMap("podptr")
	cm.Data["Corefile"] = text
	delete(cm.Annotations, clusterdns.AnnotationCopy)
	_, err := w.API.CoreV1().ConfigMaps(cm.Namespace).Update(w.Context(), cm, metav1.UpdateOptions{})
	w.OK(err)
}

// withFallback installs a standalone as v1.15.0-podptr.3 did, with an option.
func withFallback(w *fakecluster.World) {
	w.OK(Standalone(w.Context(), w.Env, forwardingCapable))
	released, err := os.ReadFile("../deploy/corefiles/v1.15.0-podptr.3.cluster-dns")
	w.OK(err)
	putReleasedCorefile(w, strings.NewReplacer("192.0.2.53", fakecluster.ClusterDNSIP, "podptr cluster.local", "podptr cluster.local {\n        ttl 1\n    }").Replace(string(released)))
}

func TestAnUpgradeLeavesExactlyOneUpstream(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange          func(*fakecluster.World)
		forward, warning string
	}{
		"cluster DNS":   {arrange: func(*fakecluster.World) {}, forward: "forward . 10.96.0.10 {"},
		"a cloud's DNS": {arrange: func(w *fakecluster.World) { w.LikeAKS(); w.Scale("coredns", 0) }, forward: "forward . /etc/resolv.conf {"},
		"cluster DNS may not be read": {
			arrange: func(w *fakecluster.World) {
				w.FailRead = func(read string) error {
					if strings.Contains(read, " kube-system") {
						return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by RBAC"))
					}
					return nil
				}
			},
			forward: "forward . 10.96.0.10 {", warning: "forbidden to list the Services of namespace kube-system",
		},
		"edited": {
			arrange: func(w *fakecluster.World) { w.EditCorefile("podptr", "loop", "loop\n    log") },
			forward: "forward . 10.96.0.10 /etc/resolv.conf {", warning: "falls back from 10.96.0.10 to /etc/resolv.conf",
		},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
				withFallback(w)
				tc.arrange(w)
				w.OK(Standalone(w.Context(), w.Again(), Options{Image: fakecluster.SecondImage}))
				got, out := w.ConfigMap("podptr").Data["Corefile"], w.Output.String()
				lastForward := got[strings.LastIndex(got, "forward . "):]
				if !strings.HasPrefix(lastForward, tc.forward) || !strings.Contains(got, "ttl 1") || !strings.Contains(out, tc.warning) || strings.Contains(out, "Warning") != (tc.warning != "") {
					t.Errorf("want %q and the warning %q; got:\n%s\nafter:\n%s", tc.forward, tc.warning, got, out)
				}
			})
		})
	}
	t.Run("not one that is down", func(t *testing.T) {
		fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
			withFallback(w)
			w.Scale("coredns", 0)
			w.History = nil
			before := w.Dump()
			w.WantError(Standalone(w.Context(), w.Again(), Options{Image: fakecluster.SecondImage}), "do not seem to reach cluster DNS")
			w.WantDump(before)
		})
	})
}

// A later release will not have this one's text, so it must be able to go by the hash alone.
func TestAnUneditedCorefileIsKnownByItsHash(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
		w.OK(Standalone(w.Context(), w.Env, first))
		cm := w.ConfigMap("podptr")
		written := cm.Data["Corefile"]
		hashOf := func(text string) string {
			f, err := corefile.Parse(text, 53)
			w.OK(err)
			return clusterdns.ContentHash(&corev1.ConfigMap{}, "Corefile", f.WithoutOptions())
		}
		if got := cm.Annotations[clusterdns.AnnotationCopy]; got != hashOf(strings.Replace(written, "podptr cluster.local", "podptr {\nwait 1s\n}", 1)) {
			t.Errorf("the stored hash %q is not that of the Corefile without its options", got)
		}
		cm.Data["Corefile"] = "# as another release wrote it\n" + written
		cm.Annotations[clusterdns.AnnotationCopy] = hashOf(cm.Data["Corefile"])
		_, err := w.API.CoreV1().ConfigMaps(cm.Namespace).Update(w.Context(), cm, metav1.UpdateOptions{})
		w.OK(err)
		w.OK(Standalone(w.Context(), w.Again(), first))
		if got := w.ConfigMap("podptr").Data["Corefile"]; got != written {
			t.Errorf("got:\n%s", got)
		}
	})
}

func TestUpgradeOfAStandalone(t *testing.T) {
	second := Options{Image: fakecluster.SecondImage}
	t.Run("only options", func(t *testing.T) {
		fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
			before := w.Dump()
			asReleased(w)
			w.OK(Standalone(w.Context(), w.Again(), second))
			const stanza = "(podptr) {\n    # for the old certificate\n    podptr 10.244.0.0/16 cluster.local {\n        alias svc db\n    }\n}"
			if got := w.ConfigMap("podptr").Data["Corefile"]; !strings.Contains(got, stanza) || !strings.Contains(got, "forward . 10.96.0.10 ") || strings.Contains(w.Output.String(), "Warning") {
				t.Errorf("got:\n%s\nafter:\n%s", got, &w.Output)
			}
			if class := w.Deployment("podptr").Spec.Template.Spec.PriorityClassName; class != "podptr-nonpreempting" {
				t.Errorf("got the class %s", class)
			}
			upgraded := w.Dump()
			w.OK(Standalone(w.Context(), w.Again(), second))
			w.WantDump(upgraded)
			w.OK(uninstall.Run(w.Context(), w.Again()))
			w.WantDump(before)
		})
	})
	for name, edit := range map[string]string{"an edit": "errors\n    log", "a comment": "errors # mine"} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
				asReleased(w)
				w.EditCorefile("podptr", "errors", edit)
				edited := w.ConfigMap("podptr").Data["Corefile"]
				w.OK(Standalone(w.Context(), w.Again(), second))
				if out := w.Output.String(); w.ConfigMap("podptr").Data["Corefile"] != edited || !strings.Contains(out, "lacks reload") || !strings.Contains(out, "cluster DNS at 10.96.0.10") {
					t.Errorf("want the Corefile kept, and what it lacks, in:\n%s", out)
				}
			})
		})
	}
	t.Run("that fails", func(t *testing.T) {
		fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
			asReleased(w)
			before := w.Dump()
			w.WantError(Standalone(w.Context(), w.Again(), Options{Image: fakecluster.CrashingImage}), "as it was before")
			w.WantDump(before)
		})
	})
}
