package install

import (
	"context"
	"errors"
	"fmt"
	"io"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/podptr/podptr/internal/cli/replica"
)

// Install makes image the cluster's DNS, starting from any state that an earlier
// Install or Uninstall may have left. If it fails or ctx ends, it undoes its changes.
func (c *Cluster) Install(ctx context.Context, image string) error {
	c.logf("Checking permissions, memory, and what manages cluster DNS")
	if err := c.checkUser(ctx, toInstall); err != nil {
		return err
	}
	p, d, config, err := c.prepare(ctx, image)
	if err != nil {
		return err
	}
	if err := errors.Join(c.objections(ctx, p, d, config)...); err != nil {
		return err
	}
	c.logf("Copying the Corefile of ConfigMap %s/%s", c.Namespace, p.stockSource.ConfigMap)
	for _, note := range p.notes {
		c.logf("  %s", note)
	}
	if p.corefile.MetricsPort() == 0 {
		c.logf("Warning: the Corefile has no prometheus port, so whether podptr has synced cannot be checked.")
	}

	err = c.transact(ctx, func(j *journal) error {
		if err := j.trial(ctx, p, &d.Spec.Template, config); err != nil {
			return err
		}
		if err := j.putConfigMap(ctx, p.configMap, p.newConfigMap); err != nil {
			return err
		}
		if err := j.putDeployment(ctx, p.deployment, d); err != nil {
			return err
		}
		c.logf("Waiting for the pods of %s", name)
		pods, err := c.awaitRollout(ctx, p.service, name)
		if err != nil {
			return err
		}
		if err := c.awaitAnswers(ctx, p.service, p.corefile, pods...); err != nil {
			return err
		}
		return j.scaleStock(ctx, p.state, 0)
	})
	if err == nil {
		c.logf("Cluster DNS runs %s. To go back: kubectl podptr uninstall", image)
	}
	return err
}

// DryRun writes the manifests that Install would apply. What Install would refuse
// is only a warning, since whatever manages the cluster may be what applies them.
func (c *Cluster) DryRun(ctx context.Context, image string, out io.Writer) error {
	p, d, config, err := c.prepare(ctx, image)
	if err != nil {
		return err
	}
	for _, err := range c.objections(ctx, p, d, config) {
		if err != nil {
			c.logf("Warning: install would stop here: %v", err)
		}
	}
	manifest := func(meta metav1.ObjectMeta) metav1.ObjectMeta {
		delete(meta.Annotations, annotationRevision)
		delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
		return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
	}
	cm := p.newConfigMap
	cm.APIVersion, cm.Kind, cm.ObjectMeta = "v1", "ConfigMap", manifest(cm.ObjectMeta)
	d.APIVersion, d.Kind, d.ObjectMeta, d.Status = "apps/v1", "Deployment", manifest(d.ObjectMeta), appsv1.DeploymentStatus{}

	_, err = fmt.Fprintf(out, "# Once the pods of %s are ready, scale Deployment %s/%s to 0.\n", name, c.Namespace, p.stock.Name)
	var printer printers.YAMLPrinter
	return errors.Join(err, printer.PrintObj(cm, out), printer.PrintObj(d, out))
}

func (c *Cluster) prepare(ctx context.Context, image string) (*plan, *appsv1.Deployment, replica.Config, error) {
	s, err := c.load(ctx)
	if err != nil {
		return nil, nil, replica.Config{}, err
	}
	p, err := c.plan(ctx, s)
	if err != nil {
		return nil, nil, replica.Config{}, err
	}
	d, config, err := p.newDeployment(image)
	return p, d, config, err
}

// objections returns the result of each check, so that the user can mend all at once.
func (c *Cluster) objections(ctx context.Context, p *plan, d *appsv1.Deployment, config replica.Config) []error {
	pod := &d.Spec.Template.Spec
	return []error{
		checkManager(p.stock),
		c.checkAutoscalers(ctx, p.state),
		c.checkServiceAccount(ctx, pod),
		p.checkMemory(&pod.Containers[config.Container]),
		p.checkEdits(),
	}
}

func (p *plan) checkEdits() error {
	if !p.edited {
		return nil
	}
	return fmt.Errorf("ConfigMap %[1]s has edits besides podptr's options, which would be lost:\n%[2]s"+
		"Make them in ConfigMap %[3]s too, or give them up with: kubectl -n %[4]s annotate configmap/%[1]s %[5]s-",
		name, p.drift(), p.stockSource.ConfigMap, p.stock.Namespace, annotationCopy)
}

// putConfigMap creates or updates the copy. old is nil if there was none.
func (j *journal) putConfigMap(ctx context.Context, old, cm *corev1.ConfigMap) error {
	api := j.configMaps()
	if old == nil {
		return j.apply(ctx, creation("ConfigMap", api, cm))
	}
	if equality.Semantic.DeepEqual(old, cm) {
		return nil
	}
	return j.apply(ctx, change{
		doing:   "Updating ConfigMap " + name,
		undoing: "restoring ConfigMap " + name,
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

func (j *journal) putDeployment(ctx context.Context, old, d *appsv1.Deployment) error {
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
			if replicas(from) != replicas(to) { // or else leave them to an autoscaler
				now.Spec.Replicas = to.Spec.Replicas
			}
			return nil
		}
	}
	return j.apply(ctx, change{
		doing:   "Updating Deployment " + name,
		undoing: "restoring Deployment " + name,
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

// scaleStock is the only change that is ever made to a stock object.
func (j *journal) scaleStock(ctx context.Context, s *state, to int32) error {
	stock, from := s.stock.Name, replicas(s.stock)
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
			_, err := j.awaitRollout(ctx, s.service, stock) // before podptr's pods go
			return err
		},
	})
	if err != nil {
		return err
	}
	_, err = j.awaitRollout(ctx, s.service, stock)
	return err
}
