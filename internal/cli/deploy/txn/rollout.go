package txn

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube/podstatus"
)

// annotationRevision is where the Deployment controller counts rollouts.
const annotationRevision = "deployment.kubernetes.io/revision"

// awaitServing waits until the pods of one side are as meant, that has stood for a while, and each
// answers. f is their Corefile, or nil to go by readiness alone.
func (j *Journal) awaitServing(ctx context.Context, of side, f *corefile.File) error {
	if _, err := j.awaitRollout(ctx, of); err != nil {
		return err
	}
	if err := j.settle(ctx); err != nil {
		return err
	}
	pods, err := j.awaitRollout(ctx, of) // again, since one may have failed meanwhile
	if err != nil || f == nil {
		return err
	}
	return j.awaitAnswers(ctx, f, pods...)
}

// awaitRollout waits until one side has just the pods that it is meant to have, all ready, and returns them.
func (j *Journal) awaitRollout(ctx context.Context, of side) (current []clusterdns.Replica, err error) {
	err = j.await(ctx, func(now *clusterdns.Objects) (err error) {
		d := of.in(now)
		if d.Status.ObservedGeneration < d.Generation {
			return fmt.Errorf("the Deployment controller has not acted on %s", d.Name)
		}
		if current, err = j.currentReplicas(ctx, now.Service, d); err != nil {
			return err
		}
		for _, r := range current {
			if err := podstatus.Diagnose(ctx, j.Client, r.Pod); err != nil {
				return err
			}
		}
		want, s := clusterdns.Replicas(d), d.Status
		if len(current) == int(want) && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want {
			return nil
		}
		for _, condition := range s.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				return fmt.Errorf("%s cannot create pods: %s", d.Name, condition.Message)
			}
		}
		return fmt.Errorf("%s has %d pods, %d of them up to date and %d available, and wants %d", d.Name, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas, want)
	})
	return current, err
}

// currentReplicas returns the pods of d's newest ReplicaSet. Labels cannot tell:
// the original's selector matches podptr's pods too.
func (c site) currentReplicas(ctx context.Context, svc *corev1.Service, d *appsv1.Deployment) ([]clusterdns.Replica, error) {
	sets, err := c.Client.AppsV1().ReplicaSets(c.namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(sets.Items, func(set appsv1.ReplicaSet) bool {
		return metav1.IsControlledBy(&set, d) && set.Annotations[annotationRevision] == d.Annotations[annotationRevision]
	})
	if i < 0 {
		return nil, nil
	}
	all, err := clusterdns.ListReplicas(ctx, c.Client, svc)
	return slices.DeleteFunc(all, func(r clusterdns.Replica) bool { return !metav1.IsControlledBy(r.Pod, &sets.Items[i]) }), err
}
