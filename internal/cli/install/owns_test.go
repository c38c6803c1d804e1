package install

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/configure"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
	"github.com/podptr/podptr/internal/testing/steptest"
)

// These tests show that the standalone takes nothing of the user's.

const usersObjects = `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": "podptr", "name": "data"}}
---
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "podptr", "name": "mine", "labels": {"app.kubernetes.io/name": "podptr"}}}`

func TestTheNamespaceStays(t *testing.T) {
	for name, command := range map[string]func(*fakecluster.World){
		"uninstall": func(w *fakecluster.World) {
			w.OK(Standalone(w.Context(), w.Env, first))
			w.OK(uninstall.Run(w.Context(), w.Again()))
		},
		"undo": func(w *fakecluster.World) {
			w.WantError(Standalone(w.Context(), w.Env, Options{Image: fakecluster.MissingImage}), "cannot get the image")
		},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
				w.Add(usersObjects)
				before := w.Dump()
				command(w)
				w.WantDump(before)
				if slices.Contains(w.Writes, "delete namespaces") || !steptest.Has(w.Output.String(), remedy.DeleteNamespace) {
					t.Errorf("it wrote %v, and printed:\n%s", w.Writes, &w.Output)
				}
			})
		})
	}
}

func TestWhatTheUserHasPreparedIsUsedAndStays(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
		w.Add(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "podptr"}}`)
		w.Add(`{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "podptr", "name": "podptr"}, "imagePullSecrets": [{"name": "login"}]}`)
		before := w.Dump()
		w.OK(Standalone(w.Context(), w.Env, first))
		w.OK(uninstall.Run(w.Context(), w.Again()))
		if w.WantDump(before); steptest.Has(w.Output.String(), remedy.DeleteNamespace) {
			t.Errorf("it offers to delete the user's namespace:\n%s", &w.Output)
		}
	})
}

func TestUninstallRefusesWhileAWorkloadNamesIt(t *testing.T) {
	const template = `"template": {"spec": {"dnsConfig": {"nameservers": ["` + fakecluster.StandaloneIP + `"]}}}`
	for object, refuses := range map[string]bool{
		`"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": "db", "name": "w"}, "spec": {"replicas": 0, ` + template + `}`:          true,
		`"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"namespace": "db", "name": "w"}, "spec": {"jobTemplate": {"spec": {` + template + `}}}`: true,
		`"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "db", "name": "w"}, "spec": {"suspend": true, ` + template + `}`:               true,
		`"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "db", "name": "w"}, "spec": {` + template + `}`:                                false,
	} {
		fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
			w.OK(Standalone(w.Context(), w.Env, first))
			if w.Add("{" + object + "}"); refuses {
				w.WantError(uninstall.Run(w.Context(), w.Again()), "db/w would name podptr")
				w.Force = true
			}
			w.OK(uninstall.Run(w.Context(), w.Again()))
		})
	}
}

func TestOfTwoFirstInstallsOneWins(t *testing.T) {
	var alone string
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.OK(Standalone(ctx, w.Env, first))
		alone = w.Dump()
	})
	for range 10 {
		fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
			var errs [2]error
			var both sync.WaitGroup
			for i := range errs {
				c := *w.Env
				c.Log = new(strings.Builder)
				both.Go(func() { errs[i] = Standalone(ctx, &c, first) })
			}
			both.Wait()
			if w.WantDump(alone); (errs[0] == nil) == (errs[1] == nil) {
				t.Errorf("got %v", errs)
			}
		})
	}
}

func TestConfigureMakesNoLoop(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
		w.LikeAKS()
		w.OK(Standalone(w.Context(), w.Env, forwardingCapable))
		w.SetCustom("podptr.server", "10.244.0.0/16 {\nforward . "+fakecluster.StandaloneIP+"\n}")
		edits, err := corefile.ParseEdits([]string{"forwarders caches"}, nil)
		w.OK(err)
		w.WantError(configure.Run(w.Context(), w.Again(), edits), "forwarders must have kube-system")
	})
}

func TestOverridesReachEveryPodAndAreKept(t *testing.T) {
	for deployment, install := range map[string]func(*fakecluster.World, Options) error{
		"podptr":         func(w *fakecluster.World, o Options) error { return Standalone(w.Context(), w.Again(), o) },
		"coredns-podptr": func(w *fakecluster.World, o Options) error { return Run(w.Context(), w.Again(), o) },
	} {
		fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *fakecluster.World) {
			trials := 0
			w.Before = func(request string) {
				pods, err := w.API.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{LabelSelector: "podptr.github.io/role=trial"})
				if request == "delete pods" && err == nil && len(pods.Items[0].Spec.ImagePullSecrets) == 1 {
					trials++
				}
			}
			w.OK(install(w, Options{Image: fakecluster.FirstImage, Overrides: `{"spec": {"imagePullSecrets": [{"name": "login"}], "containers": [{"name": "coredns", "workingDir": "/"}]}}`}))
			w.OK(install(w, Options{Image: fakecluster.SecondImage}))
			if pod := w.Deployment(deployment).Spec.Template.Spec; trials != 2 || len(pod.ImagePullSecrets) != 1 || pod.Containers[0].WorkingDir != "/" || pod.Containers[0].Image != fakecluster.SecondImage {
				t.Errorf("%s: %d trial pods had the Secret, and the pods have %+v", deployment, trials, pod)
			}
		})
	}
}
