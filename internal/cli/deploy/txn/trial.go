package txn

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/podstatus"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// trialSeconds ends a trial pod whose command was killed.
const trialSeconds = 3600

// A TrialTest asks the trial pod behind a Service. It is tried until it passes or its error is permanent.
type TrialTest func(*corev1.Service, clusterdns.Replica) error

// trial runs the new image and Corefile in a pod that gets no queries. Pods that
// serve reload their ConfigMap as soon as it changes, so nothing untried may go there.
func (j *Journal) trial(ctx context.Context, t *deploy.Target, tests []TrialTest) error {
	pod, cm := trialObjects(t)
	err := j.apply(ctx, change{
		doing:   fmt.Sprintf("Trying %s in pod %s, which gets no queries", t.Container().Image, pod.Name),
		undoing: "deleting the trial pod",
		do: func(ctx context.Context) error {
			if err := j.removeTrials(ctx); err != nil {
				return err
			}
			return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error {
				if _, err := j.configMaps().Create(ctx, cm, metav1.CreateOptions{}); err != nil {
					return err
				}
				_, err := j.pods().Create(ctx, pod, metav1.CreateOptions{})
				return podstatus.NotCreated(err)
			})
		},
		inEffect: func(ctx context.Context, _ *clusterdns.Objects) (bool, error) { // the ConfigMap comes first and goes last
			_, err := j.configMaps().Get(ctx, cm.Name, metav1.GetOptions{})
			return err == nil, ignoreNotFound(err)
		},
		undo: j.removeTrials,
	})
	if err != nil {
		return err
	}

	err = j.await(ctx, func(*clusterdns.Objects) error {
		latest, err := j.pods().Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pod = latest
		return podstatus.Diagnose(ctx, j.Client, pod)
	})
	replica := clusterdns.NewReplica(j.found.Service, pod)
	if err == nil {
		err = j.awaitAnswers(ctx, t.Corefile, replica)
	}
	for _, test := range tests {
		if err == nil {
			err = j.await(ctx, func(*clusterdns.Objects) error { return test(j.found.Service, replica) })
		}
	}
	switch {
	case err == nil:
		return j.removeTrials(ctx)
	case pod.Status.Phase == corev1.PodRunning && !poll.IsPermanent(err):
		return fmt.Errorf("%w%s", err, podstatus.LogTail(ctx, j.Client, pod, t.Container().Name))
	}
	return err
}

func trialObjects(t *deploy.Target) (*corev1.Pod, *corev1.ConfigMap) {
	meta := metav1.ObjectMeta{Namespace: t.ConfigMap.Namespace, Name: t.ConfigMap.Name + "-trial-" + rand.String(5), Labels: map[string]string{clusterdns.LabelRole: clusterdns.RoleTrial}}
	cm := &corev1.ConfigMap{ObjectMeta: meta, Data: t.ConfigMap.Data, BinaryData: t.ConfigMap.BinaryData}

	// The pod keeps its labels, for network policies to select. A gate that never
	// opens keeps it out of the Service.
	template := t.Deployment.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name, pod.Labels[clusterdns.LabelRole] = meta.Namespace, meta.Name, clusterdns.RoleTrial
	pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: clusterdns.KeyPrefix + "never"})
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.ActiveDeadlineSeconds = new(int64(trialSeconds))
	deploy.RenameConfigMap(&pod.Spec.Volumes[t.Config.Volume], t.ConfigMap.Name, cm.Name)
	return pod, cm
}

// removeTrials deletes every trial's pod and ConfigMap, those of killed commands too.
func (j *Journal) removeTrials(ctx context.Context) error {
	return j.write(ctx, func(ctx context.Context, _ *clusterdns.Objects) error { return j.deleteTrials(ctx) })
}

func (c site) listTrials(ctx context.Context) ([]corev1.Pod, []corev1.ConfigMap, error) {
	trials := metav1.ListOptions{LabelSelector: clusterdns.LabelRole + "=" + clusterdns.RoleTrial}
	pods, err := kube.Read(ctx, "list the trial pods", func() (*corev1.PodList, error) { return c.pods().List(ctx, trials) })
	if err != nil {
		return nil, nil, err
	}
	configMaps, err := kube.Read(ctx, "list the trial pods' ConfigMaps", func() (*corev1.ConfigMapList, error) { return c.configMaps().List(ctx, trials) })
	if err != nil {
		return nil, nil, err
	}
	return pods.Items, configMaps.Items, nil
}

func (c site) deleteTrials(ctx context.Context) error {
	pods, configMaps, err := c.listTrials(ctx)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		// It needs no lameduck. But no grace at all is a forced deletion, on which a kubelet of 1.34 can crash.
		if err := ignoreNotFound(c.pods().Delete(ctx, pod.Name, *metav1.NewDeleteOptions(1))); err != nil {
			return err
		}
	}
	for _, cm := range configMaps {
		if err := ignoreNotFound(c.configMaps().Delete(ctx, cm.Name, metav1.DeleteOptions{})); err != nil {
			return err
		}
	}
	return nil
}
