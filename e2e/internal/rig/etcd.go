package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// Etcd is a real one that grows by a member at a time. Its members never restart.
type Etcd struct {
	*lab.Etcd
	Namespace string

	tb      testing.TB
	cluster *lab.Cluster
	removed sync.Once
}

// StartEtcd starts the first member, by default in the test's [Namespace]. The etcd is removed when the test ends.
func StartEtcd(tb testing.TB, cluster *lab.Cluster, options lab.EtcdOptions) *Etcd {
	tb.Helper()
	options.Namespace = cmp.Or(options.Namespace, Namespace(tb))
	etcd, err := cluster.StartEtcd(tb.Context(), options)
	Check(tb, err)
	e := &Etcd{Etcd: etcd, Namespace: options.Namespace, tb: tb, cluster: cluster}
	tb.Cleanup(e.Remove)
	return e
}

// Remove deletes the etcd before the test ends, and leaves its namespace.
func (e *Etcd) Remove() { e.removed.Do(func() { Check(e.tb, e.Close()) }) }

// Address waits until the kubelet has reported a member's address, and returns it.
func (e *Etcd) Address(member string) string {
	e.tb.Helper()
	pod, err := e.cluster.AwaitPod(e.tb.Context(), e.Namespace, member, lab.HasAddress)
	Check(e.tb, err)
	return pod.Status.PodIP
}

// MustJoin adds a member, with edits to its pod. It must join on its first start, and nobody may log a refusal.
// MustJoin returns its name.
func (e *Etcd) MustJoin(edits ...func(*corev1.PodSpec)) string {
	e.tb.Helper()
	return e.BeginJoin(edits...).MustSucceed()
}

// MustBeRefused adds a member, with edits to its pod. It must exit, and the seed must log a refusal.
// MustBeRefused returns once the pod has failed.
func (e *Etcd) MustBeRefused(edits ...func(*corev1.PodSpec)) {
	e.tb.Helper()
	result, err := e.Join(e.tb.Context(), edits...)
	Check(e.tb, err)
	switch {
	case result.Joined:
		e.tb.Fatalf("%s joined, and should have been refused", result.Member)
	case !strings.Contains(strings.Join(result.Refusals, "\n"), "does not match any of DNSNames"):
		e.tb.Fatalf("the seed did not refuse the address of %s: %v", result.Member, result.Err())
	}
	_, err = e.cluster.AwaitPod(e.tb.Context(), e.Namespace, result.Member, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	Check(e.tb, err)
}

// AwaitPublished waits until the etcd that now runs in a member's pod has been accepted by its peers.
func (e *Etcd) AwaitPublished(member string) {
	e.tb.Helper()
	Check(e.tb, lab.Await(e.tb.Context(), member+" to join", 3*time.Minute, func(ctx context.Context) error {
		log, err := e.cluster.Client.CoreV1().Pods(e.Namespace).GetLogs(member, &corev1.PodLogOptions{Container: "etcd"}).DoRaw(ctx)
		if err == nil && !strings.Contains(string(log), "published local member") {
			return fmt.Errorf("it has logged: %s", log)
		}
		return err
	}))
}

// Joining is a join that is under way.
type Joining struct {
	// Member is the name of the new member's pod.
	Member string

	tb   testing.TB
	done chan struct{}
	err  error // set before done is closed
}

// BeginJoin adds a member, with edits to its pod, and does not wait for the outcome.
func (e *Etcd) BeginJoin(edits ...func(*corev1.PodSpec)) *Joining {
	j := &Joining{Member: e.NextMember(), tb: e.tb, done: make(chan struct{})}
	go func() {
		defer close(j.done)
		result, err := e.Join(e.tb.Context(), edits...)
		j.err = errors.Join(err, result.Err())
	}()
	return j
}

// Await waits for an event, which must come before the member has joined or exited.
func (j *Joining) Await(what string, event <-chan struct{}) {
	j.tb.Helper()
	select {
	case <-event:
	case <-j.done:
		j.tb.Fatalf("the join ended before %s; its error is: %v", what, j.err)
	}
}

// Err waits for the outcome. It is nil if the member has joined, and nobody has logged a refusal.
func (j *Joining) Err() error {
	<-j.done
	return j.err
}

// MustSucceed waits until the member has joined without a refusal, and returns its name.
func (j *Joining) MustSucceed() string {
	j.tb.Helper()
	Check(j.tb, j.Err())
	return j.Member
}
