package installation

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PutConfigMap creates or updates the copy. old is nil if there was none.
func (j *Journal) PutConfigMap(ctx context.Context, old, cm *corev1.ConfigMap) error {
	api := j.configMaps()
	if old == nil {
		return j.apply(ctx, creation("ConfigMap", api, cm))
	}
	if equality.Semantic.DeepEqual(old, cm) {
		return nil
	}
	return j.apply(ctx, change{
		doing:   "Updating ConfigMap " + Name,
		undoing: "restoring ConfigMap " + Name,
		// This fails if the operator has edited the copy since it was read.
		do: func(ctx context.Context) error {
			_, err := api.Update(ctx, cm, metav1.UpdateOptions{})
			return err
		},
		undo: func(ctx context.Context) error {
			return modify(ctx, api, func(now *corev1.ConfigMap) error {
				now.Data, now.BinaryData, now.Annotations = old.Data, old.BinaryData, old.Annotations
				return nil
			})
		},
	})
}

func (j *Journal) PutDeployment(ctx context.Context, old, d *appsv1.Deployment) error {
	api := j.deployments()
	if old == nil {
		return j.apply(ctx, creation("Deployment", api, d))
	}
	if equality.Semantic.DeepEqual(old, d) {
		return nil
	}
	// Its status changes all the time, so the version that was read is of no use.
	move := func(from, to *appsv1.Deployment) func(*appsv1.Deployment) error {
		return func(now *appsv1.Deployment) error {
			now.Spec.Template, now.Spec.Paused = to.Spec.Template, to.Spec.Paused
			if Replicas(from) != Replicas(to) { // or else leave them to an autoscaler
				now.Spec.Replicas = to.Spec.Replicas
			}
			return nil
		}
	}
	return j.apply(ctx, change{
		doing:   "Updating Deployment " + Name,
		undoing: "restoring Deployment " + Name,
		do: func(ctx context.Context) error {
			return modify(ctx, api, func(now *appsv1.Deployment) error {
				if !equality.Semantic.DeepEqual(now.Spec.Template, old.Spec.Template) {
					return errChangedMeanwhile
				}
				return move(old, d)(now)
			})
		},
		undo: func(ctx context.Context) error { return modify(ctx, api, move(d, old)) },
	})
}

// ScaleStock is the only change that is ever made to a stock object.
func (j *Journal) ScaleStock(ctx context.Context, s *State, to int32) error {
	stock, from := s.Stock.Name, Replicas(s.Stock)
	if from == to {
		return nil
	}
	scale := func(ctx context.Context, n int32) error {
		_, err := j.deployments().Patch(ctx, stock, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, n), metav1.PatchOptions{})
		return err
	}
	err := j.apply(ctx, change{
		doing:   fmt.Sprintf("Scaling Deployment %s from %d to %d", stock, from, to),
		undoing: fmt.Sprintf("scaling Deployment %s back to %d", stock, from),
		do:      func(ctx context.Context) error { return scale(ctx, to) },
		undo: func(ctx context.Context) error {
			if err := scale(ctx, from); err != nil || from < to {
				return err
			}
			_, err := j.AwaitRollout(ctx, s.Service, stock) // before podptr's pods go
			return err
		},
	})
	if err != nil {
		return err
	}
	_, err = j.AwaitRollout(ctx, s.Service, stock)
	return err
}
