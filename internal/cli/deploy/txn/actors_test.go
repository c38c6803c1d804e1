package txn_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

// An actor is somebody else, who is given the cluster as the command finds it and acts once, later.
type actor func(*fakecluster.World) (act func())

var actors = map[string]actor{
	"stock is reverted":          revertDeployment("coredns"),
	"the Deployment is reverted": revertDeployment(clusterdns.Name),
	"the ConfigMap is reverted": func(w *fakecluster.World) func() {
		api := w.API.CoreV1().ConfigMaps("kube-system")
		found, missing := api.Get(w.T.Context(), clusterdns.Name, metav1.GetOptions{})
		return func() {
			now, err := api.Get(w.T.Context(), clusterdns.Name, metav1.GetOptions{})
			switch {
			case missing != nil && err == nil:
				w.Delete("configmaps/" + clusterdns.Name)
			case missing == nil && err == nil:
				w.EditCorefile(clusterdns.Name, now.Data["Corefile"], found.Data["Corefile"])
			case missing == nil:
				_, err = api.Create(w.T.Context(), &corev1.ConfigMap{ObjectMeta: txn.Manifest(found.ObjectMeta), Data: found.Data}, metav1.CreateOptions{})
				w.OK(err)
			}
		}
	},
	"the lock is taken": func(w *fakecluster.World) func() {
		return func() {
			w.EditDeployment("coredns", func(d *appsv1.Deployment) { d.Labels[fakecluster.LockLabel] = "install.other.1" })
		}
	},
}

func revertDeployment(name string) actor {
	return func(w *fakecluster.World) func() {
		api := w.API.AppsV1().Deployments("kube-system")
		found, missing := api.Get(w.T.Context(), name, metav1.GetOptions{})
		return func() {
			_, err := api.Get(w.T.Context(), name, metav1.GetOptions{})
			switch {
			case missing != nil && err == nil:
				w.Delete("deployments/" + name)
			case missing == nil:
				if err != nil {
					_, err = api.Create(w.T.Context(), &appsv1.Deployment{ObjectMeta: txn.Manifest(found.ObjectMeta)}, metav1.CreateOptions{})
					w.OK(err)
				}
				w.EditDeployment(name, func(d *appsv1.Deployment) { d.Spec = found.Spec })
			}
		}
	}
}

// A request is one that a command has made, and when.
type request struct {
	what string
	at   time.Time
}

// moments picks the requests before which an actor acts: each write, and the first request after a write
// and after a pause in a wait. Of a long wait it keeps both ends. It leaves out the last write, the release
// of the lock, since what happens then happens after the command.
func moments(requests []request) (picked []int) {
	var pauses []int
	for i := 1; i < len(requests)-2; i++ {
		isWrite := func(r request) bool { return r.what != "read" && r.what != "lock" }
		switch {
		case isWrite(requests[i]) || isWrite(requests[i-1]) || requests[i].what == "lock" && len(picked) == 0:
			picked, pauses = append(slices.Concat(picked, ends(pauses)), i), nil
		case requests[i].at.After(requests[i-1].at):
			pauses = append(pauses, i)
		}
	}
	return append(picked, ends(pauses)...)
}

func ends(list []int) []int {
	if len(list) <= 2 {
		return list
	}
	return []int{list[0], list[len(list)-1]}
}

// TestEverySecondActor has somebody else act at each write and wait of each command, on good days and bad.
func TestEverySecondActor(t *testing.T) {
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var requests []request
			var finished string
			s.in(t, func(w *fakecluster.World) {
				w.Before = func(what string) { requests = append(requests, request{what, time.Now()}) }
				_ = s.run(w.Context(), w.Env) // TestEveryFault judges it
				finished = w.Dump()
			})
			for name, actor := range actors {
				for _, n := range moments(requests) {
					t.Run(fmt.Sprint(name, " before ", n, " ", requests[n].what), func(t *testing.T) { s.testActor(t, actor, n, finished) })
				}
			}
		})
	}
}

func (s situation) testActor(t *testing.T, actor actor, n int, finished string) {
	s.in(t, func(w *fakecluster.World) {
		before, found, act, made := w.Dump(), w.Serving(), actor(w), 0
		w.Before = func(string) {
			if made++; made == n+1 {
				act()
			}
		}
		err := s.run(w.Context(), w.Env)
		switch got := w.Dump(); {
		case w.Serving() < min(found, replicas) && s.hindrance == nil || w.Serving() == 0 && found > 0:
			w.T.Fatalf("it found %d pods that served, and left %d:\n%s%v", found, w.Serving(), &w.Output, err)
		case err == nil && got != finished:
			w.WantDump(finished)
		case err != nil && strings.Contains(err.Error(), "as it was before") && got != before:
			w.WantDump(before)
		}
	})
}

func TestTheFieldManagerIsNamed(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *fakecluster.World) {
		w.Before = func(string) {
			if clusterdns.Replicas(w.Deployment("coredns")) > 0 {
				return
			}
			w.EditDeployment("coredns", func(d *appsv1.Deployment) {
				d.Spec.Replicas = new(int32(replicas))
				d.ManagedFields = []metav1.ManagedFieldsEntry{
					{Manager: "reconciler", FieldsV1: metav1.NewFieldsV1(`{"f:spec": {"f:replicas": {}}}`)},
					{Manager: "kubeadm", Time: new(metav1.Now()), FieldsV1: metav1.NewFieldsV1(`{"f:spec": {"f:template": {}}}`)},
					{Manager: "controller", Time: new(metav1.Now()), Subresource: "status", FieldsV1: metav1.NewFieldsV1(`{"f:status": {"f:replicas": {}}}`)},
				}
			})
		}
		w.WantError(installing(fakecluster.FirstImage)(ctx, w.Env), `the field manager "reconciler" has scaled Deployment coredns from 0 to 3`)
	})
}
