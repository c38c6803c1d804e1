package txn

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// Deploy tries t in a pod that gets no queries, makes it the installation, and waits until its pods answer.
func (j *Journal) Deploy(ctx context.Context, t *deploy.Target, tests ...TrialTest) error {
	if t.Corefile.MetricsPort() == 0 {
		j.logf("Warning: the Corefile has no prometheus port, so whether podptr has synced cannot be checked.")
	}
	if err := j.trial(ctx, t, tests); err != nil {
		return err
	}
	ch := j.replacing(t.ConfigMap, j.withFreshPods(t))
	ch.doing, ch.undoing = "Updating "+j.found.Title(), "restoring "+j.found.Title()
	if !j.meant.Installed() {
		ch.doing, ch.undoing = "Creating "+j.found.Title(), "deleting "+j.found.Title()
	}
	ch.mustStay = j.supports(podptrSide)
	if err := j.apply(ctx, ch); err != nil {
		return err
	}
	j.logf("Waiting for the pods of %s", j.found.Name)
	return j.awaitServing(ctx, podptrSide, t.Corefile)
}

// withFreshPods returns t's Deployment, marked for a restart if its template alone would not cause one
// that is due. That is so when an edit by hand is taken back: pods may have loaded it, or be crashing on it.
func (j *Journal) withFreshPods(t *deploy.Target) *appsv1.Deployment {
	old, d := j.meant, t.Deployment.DeepCopy()
	if old.Deployment == nil || !equality.Semantic.DeepEqual(old.Deployment.Spec.Template, d.Spec.Template) {
		return d
	}
	if old.ConfigMap != nil && !sameConfigMap(old.ConfigMap, t.ConfigMap) || old.Deployment.Status.UnavailableReplicas > 0 {
		metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, "kubectl.kubernetes.io/restartedAt", time.Now().Format(time.RFC3339))
	}
	return d
}

// Remove deletes the installation, and what killed commands have left. If the original's pods
// go away before the command ends, the undo makes the installation again.
func (j *Journal) Remove(ctx context.Context) error {
	j.removing = true
	err := j.removeTrials(ctx)
	if err == nil && j.found.Installed() {
		err = j.apply(ctx, j.deleting())
	}
	if err == nil && !j.found.Standalone() {
		j.removeEditWarning(ctx)
	}
	return err
}

func (j *Journal) deleting() change {
	ch := j.replacing(nil, nil)
	ch.doing, ch.undoing = "Deleting "+j.found.Title(), "making "+j.found.Title()+" again"
	ch.mustStay = func(now capacity) string {
		if j.found.Standalone() || now.original.serving >= j.foundCapacity.podptr.serving {
			return "DNS does not need those objects"
		}
		return ""
	}
	return ch
}

// replacing is the change after which the installation consists of cm and d, which are both nil to delete it.
func (j *Journal) replacing(cm *corev1.ConfigMap, d *appsv1.Deployment) change {
	found := j.meant // as an earlier change has left it
	return change{
		do:   func(ctx context.Context) error { return j.put(ctx, cm, d) },
		undo: func(ctx context.Context) error { return j.put(ctx, found.ConfigMap, found.Deployment) },
		inEffect: func(_ context.Context, now *clusterdns.Objects) (bool, error) {
			cmBack, dBack := sameConfigMap(now.ConfigMap, found.ConfigMap), sameDeployment(now.Deployment, found.Deployment)
			if !cmBack && !sameConfigMap(now.ConfigMap, cm) || !dBack && !resultOf(d, now.Deployment) {
				return false, poll.Permanent(fmt.Errorf("somebody else has changed %s too", found.Title()))
			}
			return !cmBack || !dBack || clusterdns.CopyHash(now.ConfigMap) != clusterdns.CopyHash(found.ConfigMap), nil
		},
		afterUndo: func(ctx context.Context) error {
			if clusterdns.Replicas(found.Deployment) == 0 {
				return nil
			}
			_, err := j.awaitRollout(ctx, podptrSide)
			return err
		},
	}
}

// put makes the installation's objects cm and d, where nil stands for none. The ConfigMap comes
// first and goes last, so that no pod starts without it, or with the one before.
func (j *Journal) put(ctx context.Context, cm *corev1.ConfigMap, d *appsv1.Deployment) error {
	steps := []func(context.Context) error{
		func(ctx context.Context) error { return j.putConfigMap(ctx, cm) },
		func(ctx context.Context) error { return j.putDeployment(ctx, d) },
	}
	if d == nil {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (j *Journal) putConfigMap(ctx context.Context, want *corev1.ConfigMap) error {
	if have := j.meant.ConfigMap; sameConfigMap(have, want) && clusterdns.CopyHash(have) == clusterdns.CopyHash(want) {
		return nil
	}
	return j.write(ctx, func(ctx context.Context, now *clusterdns.Objects) (err error) {
		api, cm := j.configMaps(), now.ConfigMap
		switch {
		case want == nil:
			cm, err = nil, api.Delete(ctx, cm.Name, onlyAsRead(cm))
		case cm == nil:
			cm, err = api.Create(ctx, &corev1.ConfigMap{ObjectMeta: Manifest(want.ObjectMeta), Data: want.Data, BinaryData: want.BinaryData}, metav1.CreateOptions{})
		default:
			cm.Data, cm.BinaryData, cm.Annotations = want.Data, want.BinaryData, want.Annotations
			cm, err = api.Update(ctx, cm, metav1.UpdateOptions{})
		}
		if j.wroteCorefile = j.wroteCorefile || want != nil && now.ConfigMap != nil; err == nil {
			j.meant.ConfigMap, j.lastWrite = cm, time.Now()
		}
		return err
	})
}

func (j *Journal) putDeployment(ctx context.Context, want *appsv1.Deployment) error {
	if sameDeployment(j.meant.Deployment, want) {
		return nil
	}
	return j.write(ctx, func(ctx context.Context, now *clusterdns.Objects) (err error) {
		api, d := j.deployments(), now.Deployment
		switch {
		case want == nil:
			d, err = nil, api.Delete(ctx, d.Name, onlyAsRead(d))
		case d == nil:
			d, err = api.Create(ctx, &appsv1.Deployment{ObjectMeta: Manifest(want.ObjectMeta), Spec: want.Spec}, metav1.CreateOptions{})
		default:
			d.Spec.Template, d.Spec.Paused, d.Spec.Replicas = want.Spec.Template, want.Spec.Paused, want.Spec.Replicas
			d, err = api.Update(ctx, d, metav1.UpdateOptions{})
		}
		if err == nil {
			j.meant.Deployment, j.lastWrite = d, time.Now()
		}
		return err
	})
}
