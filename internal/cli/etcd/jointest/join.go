package jointest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// errNoNode means that the scheduler has no node for a member.
var errNoNode = errors.New("unschedulable")

// joinFromEachNode joins one member from each of several nodes other than the seed's or, if there
// is no other, from the seed's.
func (t *joinTest) joinFromEachNode(ctx context.Context) error {
	t.logf("Joining new members, each from another node (at most %d).", t.options.nodes)
	node := t.report.SeedNode
	for range t.options.nodes {
		t.placement = t.placement.notOn(node)
		err := t.join(ctx)
		switch {
		case errors.Is(err, errNoNode) && len(t.report.Joins) == 0:
			t.logf("  joining from the seed's node, since a member on any other is %v", err)
			t.placement = onNode(t.report.SeedNode)
			return t.join(ctx)
		case errors.Is(err, errNoNode):
			t.logf("  no further node can take a member")
			return nil
		case err != nil:
			return err
		}
		node = t.report.Joins[len(t.report.Joins)-1].Node
	}
	return nil
}

// join starts one member, adds its row to the report, and takes it out of etcd again.
func (t *joinTest) join(ctx context.Context) error {
	member, err := t.etcd.Add(ctx)
	if err != nil {
		return err
	}
	switch err := t.awaitNode(ctx, member); {
	case errors.Is(err, errNoNode):
		return cmp.Or(t.discard(ctx, member), err) // at once, before an autoscaler adds a node for it
	case err != nil:
		return err
	}

	pod, joined, err := t.etcd.Await(ctx, member)
	if err != nil {
		return err
	}
	row := join{Member: member.Name, Node: pod.Spec.NodeName, Result: resultJoined}
	if row.Refusal, err = t.findRefusal(ctx, pod, joined); err != nil {
		return err
	}
	if row.Refusal != "" {
		row.Result = resultRefused
	}
	if delay, known := t.stopwatch.addressDelay(ctx, member.Name); known {
		row.AddressDelay = new(seconds(delay))
	}
	t.report.Joins = append(t.report.Joins, row)

	if row.Result == resultRefused {
		t.logf("  from %s: %s", row.Node, row.Refusal)
		return t.etcd.Remove(ctx, member) // its pod stays as evidence
	}
	t.logf("  from %s: joined", row.Node)
	return t.discard(ctx, member)
}

// awaitNode waits for the scheduler's first decision about a member.
func (t *joinTest) awaitNode(ctx context.Context, member etcdjoin.Member) error {
	return poll.Until(ctx, pollInterval, func(ctx context.Context) error {
		pod, err := t.etcd.Pod(ctx, member.Name)
		if err != nil || pod.Spec.NodeName != "" {
			return err
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
				reasons, _, _ := strings.Cut(condition.Message, ". ") // the rest is about preemption
				return poll.Permanent(fmt.Errorf("%w: %s", errNoNode, reasons))
			}
		}
		return fmt.Errorf("pod %s has not been scheduled", pod.Name)
	})
}

// discard deletes a member's pod, and takes the member out of etcd.
func (t *joinTest) discard(ctx context.Context, member etcdjoin.Member) error {
	pods := t.cluster.Client.CoreV1().Pods(t.workspace.namespace)
	if err := pods.Delete(ctx, member.Name, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("deleting pod %s: %w", member.Name, err)
	}
	return t.etcd.Remove(ctx, member)
}
