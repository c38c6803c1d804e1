package installation

import (
	"context"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Deploy tries t in a pod that gets no queries, makes it the installation, and waits until its pods answer.
func (j *Journal) Deploy(ctx context.Context, t *Target) error {
	if t.Corefile.MetricsPort() == 0 {
		j.Logf("Warning: the Corefile has no prometheus port, so whether podptr has synced cannot be checked.")
	}
	if err := j.trial(ctx, t); err != nil {
		return err
	}
	if err := j.putConfigMap(ctx, t.ConfigMap); err != nil {
		return err
	}
	if err := j.putDeployment(ctx, j.withFreshPods(t)); err != nil {
		return err
	}
	j.Logf("Waiting for the pods of %s", Name)
	pods, err := j.AwaitRollout(ctx, j.state.Service, Name)
	if err != nil {
		return err
	}
	return j.AwaitAnswers(ctx, j.state.Service, t.Corefile, pods...)
}

// withFreshPods returns t's Deployment, marked for a restart if its template alone would not cause one
// that is due. That is so when an edit by hand is taken back: pods may have loaded it, or be crashing on it.
func (j *Journal) withFreshPods(t *Target) *appsv1.Deployment {
	old, d := j.state, t.Deployment.DeepCopy()
	if old.Deployment == nil || !equality.Semantic.DeepEqual(old.Deployment.Spec.Template, d.Spec.Template) {
		return d
	}
	if edited := old.ConfigMap != nil && !maps.Equal(old.ConfigMap.Data, t.ConfigMap.Data); edited || old.Deployment.Status.UnavailableReplicas > 0 {
		metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, "kubectl.kubernetes.io/restartedAt", time.Now().Format(time.RFC3339))
	}
	return d
}

func creation[T metav1.Object](kind string, api objects[T], object T) change {
	return change{
		doing:    "Creating " + kind + " " + Name,
		undoing:  "deleting " + kind + " " + Name,
		supports: podptrSide,
		do: func(ctx context.Context) error {
			_, err := api.Create(ctx, object, metav1.CreateOptions{})
			return err
		},
		inEffect: func(ctx context.Context) (bool, error) {
			now, err := api.Get(ctx, Name, metav1.GetOptions{})
			return err == nil && now.GetAnnotations()[annotationFormat] != "", ignoreNotFound(err)
		},
		undo: func(ctx context.Context) error { return remove(ctx, api) },
	}
}

func (j *Journal) putConfigMap(ctx context.Context, cm *corev1.ConfigMap) error {
	api, old := j.configMaps(), j.state.ConfigMap
	if old == nil {
		return j.apply(ctx, creation("ConfigMap", api, cm))
	}
	if equality.Semantic.DeepEqual(old, cm) {
		return nil
	}
	return j.apply(ctx, change{
		doing:    "Updating ConfigMap " + Name,
		undoing:  "restoring ConfigMap " + Name,
		supports: podptrSide,
		// This fails if the operator has edited the copy since it was read, and that edit is not ours to undo.
		do: func(ctx context.Context) error {
			_, err := api.Update(ctx, cm, metav1.UpdateOptions{})
			return err
		},
		inEffect: func(ctx context.Context) (bool, error) {
			now, err := api.Get(ctx, Name, metav1.GetOptions{})
			return err == nil && maps.Equal(now.Data, cm.Data), ignoreNotFound(err)
		},
		undo: func(ctx context.Context) error {
			return modify(ctx, api, func(now *corev1.ConfigMap) error {
				now.Data, now.BinaryData, now.Annotations = old.Data, old.BinaryData, old.Annotations
				return nil
			})
		},
	})
}

func (j *Journal) putDeployment(ctx context.Context, d *appsv1.Deployment) error {
	api, old := j.deployments(), j.state.Deployment
	if old == nil {
		return j.apply(ctx, creation("Deployment", api, d))
	}
	if equality.Semantic.DeepEqual(old.Spec, d.Spec) {
		return nil
	}
	// Its status changes all the time, so the version that was read is of no use.
	move := func(now, to *appsv1.Deployment) {
		now.Spec.Template, now.Spec.Paused = to.Spec.Template, to.Spec.Paused
		if Replicas(old) != Replicas(d) { // or else leave them to an autoscaler
			now.Spec.Replicas = to.Spec.Replicas
		}
	}
	sent := false // until then, any difference is somebody else's
	return j.apply(ctx, change{
		doing:    "Updating Deployment " + Name,
		undoing:  "restoring Deployment " + Name,
		supports: podptrSide,
		do: func(ctx context.Context) error {
			return modify(ctx, api, func(now *appsv1.Deployment) error {
				if !equality.Semantic.DeepEqual(now.Spec.Template, old.Spec.Template) {
					return errChangedMeanwhile
				}
				move(now, d)
				sent = true
				return nil
			})
		},
		inEffect: func(ctx context.Context) (bool, error) {
			now, err := api.Get(ctx, Name, metav1.GetOptions{})
			return err == nil && sent && !equality.Semantic.DeepEqual(now.Spec, old.Spec), ignoreNotFound(err)
		},
		undo: func(ctx context.Context) error {
			return modify(ctx, api, func(now *appsv1.Deployment) error { move(now, old); return nil })
		},
	})
}

// Remove deletes the installation, and what killed commands have left. Nothing is undone after it.
func (j *Journal) Remove(ctx context.Context) error {
	j.final = true
	return j.write(ctx, func(ctx context.Context) error {
		if err := remove(ctx, j.deployments()); err != nil {
			return err
		}
		if err := j.removeTrials(ctx); err != nil {
			return err
		}
		return remove(ctx, j.configMaps())
	})
}
