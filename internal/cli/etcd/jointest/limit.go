package jointest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
)

const (
	// giveUpTime is how long a joining member waits for a peer's answer.
	giveUpTime      = 10 * time.Second
	holdBackSeconds = 12
)

// holdBackAddress keeps the kubelet from reporting the pod's address, which it does only after all hooks. The action needs no shell.
func holdBackAddress(spec *corev1.PodSpec) {
	spec.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: holdBackSeconds}}}
	spec.TerminationGracePeriodSeconds = new(int64(holdBackSeconds + 1)) // the API server allows no sleep beyond it
}

// measureLimit starts one more member, whose address is held back. How long that lives is how late an
// address may be on this cluster's real path to DNS. Its refusal is no failure of the test.
func (t *joinTest) measureLimit(ctx context.Context) error {
	t.logf("Measuring how late an address may be, with a member whose address is held back for %ds.", holdBackSeconds)
	// Prefer a node from which a member has joined: source NAT on another would be taken for a limit of 0.
	from := max(0, slices.IndexFunc(t.report.Joins, func(j join) bool { return j.Result == resultJoined }))
	t.placement, t.holdBack = onNode(t.report.Joins[from].Node), true
	member, err := t.etcd.Add(ctx)
	if err != nil {
		return err
	}
	if err := t.awaitNode(ctx, member); err != nil {
		return err
	}
	pod, joined, err := t.etcd.Await(ctx, member)
	if err != nil {
		return err
	}
	if joined {
		// Admission may have changed the pod, and a later kubelet may report addresses sooner.
		if delay, _ := t.stopwatch.addressDelay(ctx, member.Name); delay < giveUpTime {
			return errors.New("the member joined, but its address was not seen to be held back")
		}
		t.report.setLimit(holdBackSeconds*time.Second, true)
		return nil
	}
	log, err := t.cluster.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: etcdjoin.Container, Timestamps: true}).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("reading the log of pod %s: %w", pod.Name, err)
	}
	// The seed may log no refusal, if the member gave up while its lookup was still waiting.
	if !strings.Contains(string(log), failedToFetch) {
		return t.etcd.Explain(ctx, pod)
	}
	lived, err := span(string(log))
	if err == nil {
		t.report.setLimit(lived, false)
	}
	return err
}

// failedToFetch is in the last words of a new member that no peer would give the list of members.
const failedToFetch = "cannot fetch cluster info from peer urls"

// span returns the time from the first line of a log to the last. The container's own start and end are in whole seconds.
func span(log string) (time.Duration, error) {
	var times []time.Time
	for line := range strings.Lines(log) {
		stamp, _, _ := strings.Cut(line, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			times = append(times, at)
		}
	}
	if len(times) < 2 {
		return 0, errors.New("its log has no times")
	}
	return times[len(times)-1].Sub(times[0]), nil
}
