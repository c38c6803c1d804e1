package installation

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/podstatus"
)

// AnnotationRevision is where the Deployment controller counts rollouts.
const AnnotationRevision = "deployment.kubernetes.io/revision"

// AwaitRollout waits until all pods of a Deployment are of its present template
// and ready, and returns them.
func (c *Cluster) AwaitRollout(ctx context.Context, svc *corev1.Service, deployment string) ([]clusterdns.Replica, error) {
	var current []clusterdns.Replica
	err := await(ctx, func() error {
		d, err := c.deployments().Get(ctx, deployment, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if d.Status.ObservedGeneration < d.Generation {
			return fmt.Errorf("the Deployment controller has not acted on %s", deployment)
		}
		if current, err = c.currentReplicas(ctx, svc, d); err != nil {
			return err
		}
		for _, r := range current {
			if err := podstatus.Diagnose(ctx, c.Client, r.Pod); err != nil {
				return err
			}
		}
		want, s := Replicas(d), d.Status
		if len(current) == int(want) && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want {
			return nil
		}
		for _, condition := range s.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				return fmt.Errorf("%s cannot create pods: %s", deployment, condition.Message)
			}
		}
		return fmt.Errorf("%s has %d pods, %d of them up to date and %d available, and wants %d", deployment, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas, want)
	})
	return current, err
}

// currentReplicas returns the pods of d's newest ReplicaSet. Labels cannot tell:
// stock's selector matches podptr's pods too.
func (c *Cluster) currentReplicas(ctx context.Context, svc *corev1.Service, d *appsv1.Deployment) ([]clusterdns.Replica, error) {
	sets, err := c.Client.AppsV1().ReplicaSets(c.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(sets.Items, func(set appsv1.ReplicaSet) bool {
		return metav1.IsControlledBy(&set, d) && set.Annotations[AnnotationRevision] == d.Annotations[AnnotationRevision]
	})
	if i < 0 {
		return nil, nil
	}
	all, err := clusterdns.ListReplicas(ctx, c.Client, svc)
	return slices.DeleteFunc(all, func(r clusterdns.Replica) bool { return !metav1.IsControlledBy(r.Pod, &sets.Items[i]) }), err
}
