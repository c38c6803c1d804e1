package jointest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"
)

// occupy makes all that a run does, in namespace or in one of its own.
func (c *fakeCluster) occupy(t *testing.T, namespace string) workspace {
	w := newWorkspace(c, namespace)
	must(t, w.create(t.Context()))
	layout := w.layout()
	must(t, layout.Create(t.Context(), c, layout.Service(), nil))
	must(t, c.Tracker().Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: layout.Prefix + "seed", Labels: w.labels()}}))
	return w
}

// usersObjects resemble a run's as closely as a user's can by accident.
func usersObjects() []runtime.Object {
	meta := func(namespace, name string, labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels}
	}
	return []runtime.Object{
		&corev1.Namespace{ObjectMeta: meta("", "db", nil)},
		&corev1.Namespace{ObjectMeta: meta("", "podptr-test-mine", nil)},
		&corev1.Namespace{ObjectMeta: meta("", "podptr-test-copy", map[string]string{runLabel: "podptr-test-bcdfg"})},
		&corev1.Namespace{ObjectMeta: meta("", "prod", map[string]string{runLabel: "prod"})},
		&corev1.Service{ObjectMeta: meta("db", "etcd", nil)},
		&corev1.Secret{ObjectMeta: meta("db", "etcd-peer", nil)},
		&corev1.Pod{ObjectMeta: meta("db", "seed", map[string]string{"app": "etcd"})},
		&coordinationv1.Lease{ObjectMeta: meta("db", "podptr-test-mine", nil)},
	}
}

func TestRemoveTakesAllAndNothingElse(t *testing.T) {
	for name, namespace := range map[string]string{"own namespace": "", "the user's namespace": "db"} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(usersObjects()...)
			before := c.contents(t)
			w := c.occupy(t, namespace)
			if got := c.contents(t); len(got) < len(before)+4 {
				t.Fatalf("the run made too little: %q", got)
			}
			must(t, w.remove(t.Context()))
			c.wantContents(t, before)
			must(t, w.remove(t.Context())) // nothing is left to remove
		})
	}
}

func TestOwnNamespaceIsRestricted(t *testing.T) {
	c := newFakeCluster()
	namespace, err := c.CoreV1().Namespaces().Get(t.Context(), c.occupy(t, "").namespace, metav1.GetOptions{})
	must(t, err)
	if got := namespace.Labels["pod-security.kubernetes.io/enforce"]; got != "restricted" {
		t.Errorf("the namespace enforces %q, want restricted", got)
	}
}

func TestRemoveOutlastsAFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		w := c.occupy(t, "db")
		healed := time.Now().Add(10 * time.Second)
		c.PrependReactor("delete", "secrets", func(k8stesting.Action) (bool, runtime.Object, error) {
			return time.Now().Before(healed), nil, apierrors.NewInternalError(errors.New("leader changed"))
		})
		must(t, w.remove(t.Context()))
		c.wantContents(t, nil)
	})
}

func TestStuckPodKeepsTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		w := c.occupy(t, "db")
		c.PrependReactor("delete-collection", "pods", func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, nil })
		wantError(t, w.remove(t.Context()), "could not remove the objects "+w.name+"*", "still terminating")
		if left := c.contents(t); !slices.Contains(left, "leases db/"+w.name) {
			t.Errorf("the next run cannot find the pod: only %q are left", left)
		}
	})
}

func TestLeftovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(usersObjects()...)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		for _, namespace := range []string{"", "db"} {
			go c.occupy(t, namespace).keepRenewing(ctx)
		}
		test, progress := c.newJoinTest("")
		start := time.Now()
		must(t, test.removeLeftovers(ctx))
		if took := time.Since(start); took >= killedAfter {
			t.Errorf("it took %s to see that the other runs are alive", took)
		}
		want := c.contents(t)

		killed := []workspace{c.occupy(t, ""), c.occupy(t, "db"), c.occupy(t, "prod"), newWorkspace(c, "")}
		must(t, killed[3].createNamespace(ctx)) // killed before it had a Lease
		must(t, test.removeLeftovers(ctx))
		c.wantContents(t, want)
		if got := strings.Count(progress.String(), "which a killed run left"); got != len(killed) {
			t.Errorf("it removed %d runs, want %d:\n%s", got, len(killed), progress)
		}
	})
}

func TestRunThatEndsIsNotKilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		runs := []workspace{c.occupy(t, "db"), c.occupy(t, "db"), c.occupy(t, "")}
		must(t, runs[0].remove(t.Context())) // between the listing and the first look
		for _, w := range runs[1:] {
			time.AfterFunc(renewInterval/2, func() { must(t, w.remove(t.Context())) })
		}
		if killed, err := killedRuns(t.Context(), runs); len(killed) > 0 || err != nil {
			t.Errorf("got %v and error %v, want neither", killed, err)
		}
	})
}

func TestLeftoversOfAUserWithOneNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		c.occupy(t, "other")
		want := c.contents(t)
		c.occupy(t, "db")
		confined := true
		c.PrependReactor("*", "*", func(a k8stesting.Action) (bool, runtime.Object, error) {
			return confined && a.GetNamespace() != "db", nil, apierrors.NewForbidden(a.GetResource().GroupResource(), "", errors.New("no"))
		})
		test, _ := c.newJoinTest("db")
		must(t, test.removeLeftovers(t.Context()))
		confined = false
		c.wantContents(t, want)
	})
}
