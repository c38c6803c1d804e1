package configure

import (
	"context"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

func edits(w *fakecluster.World, set []string, unset ...string) corefile.Edits {
	e, err := corefile.ParseEdits(set, unset)
	w.OK(err)
	return e
}

func TestConfigure(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		e := edits(w, []string{"alias service db/etcd", "assume db/etcd"}, "alias")
		w.OK(DryRun(ctx, w.Env, e))
		const diff = "-        alias svc db\n+        alias service db/etcd\n+        assume db/etcd\n"
		if !strings.Contains(w.Output.String(), diff) || len(w.Writes) > 0 {
			t.Errorf("a dry run wrote %v, and printed:\n%s", w.Writes, &w.Output)
		}

		// What waits in stock's ConfigMap is for install to bring over.
		w.EditCorefile("coredns", "errors", "log")
		want := strings.Replace(w.ConfigMap(clusterdns.Name).Data["Corefile"], "alias svc db", "alias service db/etcd\n        assume db/etcd", 1)
		w.OK(Run(ctx, w.Env, e))
		if got := w.ConfigMap(clusterdns.Name).Data["Corefile"]; got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
		if slices.Index(w.Writes, "delete pods") > slices.Index(w.Writes, "update configmaps") || !slices.Contains(w.Writes, "update deployments") {
			t.Errorf("want a trial, and only then a rollout; got %v", w.Writes)
		}
		w.OK(install.Run(ctx, w.Env, install.Options{})) // which does not take that for an edit by hand
	})
}

func TestTakingBackAnEditByHandReplacesThePods(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.OK(install.Run(ctx, w.Env, install.Options{}))
		before := w.Deployment(clusterdns.Name).Spec.Template
		w.EditCorefile(clusterdns.Name, "alias svc db", "alias svc db\n        wait 10s")
		w.WantError(Run(ctx, w.Env, edits(w, []string{"ttl 1"})), `would still not start: line 4: "wait 10s": too long`)
		w.OK(Run(ctx, w.Env, edits(w, nil, "wait")))
		if equality.Semantic.DeepEqual(before, w.Deployment(clusterdns.Name).Spec.Template) {
			t.Error("the pod template is the same, so crashing pods would stay")
		}
	})
}

func TestRefusals(t *testing.T) {
	for want, arrange := range map[string]func(*fakecluster.World){
		"nothing was installed":         func(w *fakecluster.World) { w.Delete("deployments/coredns-podptr", "configmaps/coredns-podptr") },
		"unfinished":                    func(w *fakecluster.World) { w.Delete("deployments/coredns-podptr") },
		"edit configmap coredns-podptr": func(w *fakecluster.World) { w.EditCorefile(clusterdns.Name, "errors", "errors {") },
		"you lack permission":           func(w *fakecluster.World) { w.Deny = "user create pods" },
		"has not synced":                func(w *fakecluster.World) { w.SetImage(clusterdns.Name, fakecluster.UnsyncedImage) },
	} {
		t.Run(want, func(t *testing.T) {
			fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
				arrange(w)
				before := w.Dump()
				w.WantError(Run(ctx, w.Env, edits(w, []string{"wait 2s"})), want)
				if w.Dump() != before {
					t.Errorf("the cluster changed:\n%s", &w.Output)
				}
			})
		})
	}
}

func TestOptionsAreCheckedAgainstTheCluster(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.Force = true
		w.WantError(Run(ctx, w.Env, edits(w, []string{"podptr svc.cluster.local"})), "zone svc.cluster.local is not the cluster domain cluster.local")
		if len(w.Writes) > 0 {
			t.Errorf("it wrote %v", w.Writes)
		}
		w.Add(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "db"}}`)
		w.Add(`{"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "db", "name": "etcd"}}`)
		w.OK(Run(ctx, w.Env, edits(w, []string{"podptr Cluster.Local.", "assume db/etcd db/etdc", "exclude bd/etcd"})))
		const want = "Warning: podptr's option assume names Service db/etdc, which does not exist\nWarning: podptr's option exclude names namespace bd, which does not exist\n"
		if out := w.Output.String(); !strings.Contains(out, want) || strings.Count(out, "Warning") != 2 {
			t.Errorf("got:\n%s\nwant:\n%s", out, want)
		}
	})
}

func TestUndoRestoresTheConfigMapFirst(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *fakecluster.World) {
		before := w.Dump()
		ctx, interrupt := context.WithCancel(ctx)
		defer interrupt()
		w.Before = func(request string) {
			if request == "update deployments" {
				interrupt()
			}
		}
		w.WantError(Run(ctx, w.Env, edits(w, []string{"wait 2s"})), "as it was before. A pod that had already reloaded")
		w.WantDump(before)
		updates := slices.DeleteFunc(w.Writes, func(write string) bool { return !strings.HasPrefix(write, "update") })
		if want := []string{"update configmaps", "update deployments"}; !slices.Equal(updates, slices.Concat(want, want)) {
			t.Errorf("got %v", updates)
		}
	})
}
