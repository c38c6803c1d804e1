package install

import (
	"context"
	"errors"
	"fmt"
	"io"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/podptr/podptr/internal/cli/access"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/cli/replica"
)

// Run makes image the cluster's DNS, starting from any state that an earlier
// Install or Uninstall may have left. If it fails or ctx ends, it undoes its changes.
func Run(ctx context.Context, c *installation.Cluster, image string) error {
	c.Logf("Checking permissions, memory, and what manages cluster DNS")
	if err := access.CheckUser(ctx, c.Client, c.Namespace, toInstall); err != nil {
		return err
	}
	p, d, config, err := prepare(ctx, c, image)
	if err != nil {
		return err
	}
	if err := errors.Join(objections(ctx, c, p, d, config)...); err != nil {
		return err
	}
	c.Logf("Copying the Corefile of ConfigMap %s/%s", c.Namespace, p.StockSource.ConfigMap)
	for _, note := range p.Notes {
		c.Logf("  %s", note)
	}
	if p.Corefile.MetricsPort() == 0 {
		c.Logf("Warning: the Corefile has no prometheus port, so whether podptr has synced cannot be checked.")
	}

	err = c.Transact(ctx, func(j *installation.Journal) error {
		if err := j.Trial(ctx, p, &d.Spec.Template, config); err != nil {
			return err
		}
		if err := j.PutConfigMap(ctx, p.ConfigMap, p.NewConfigMap); err != nil {
			return err
		}
		if err := j.PutDeployment(ctx, p.Deployment, d); err != nil {
			return err
		}
		c.Logf("Waiting for the pods of %s", installation.Name)
		pods, err := c.AwaitRollout(ctx, p.Service, installation.Name)
		if err != nil {
			return err
		}
		if err := c.AwaitAnswers(ctx, p.Service, p.Corefile, pods...); err != nil {
			return err
		}
		return j.ScaleStock(ctx, p.State, 0)
	})
	if err == nil {
		c.Logf("Cluster DNS runs %s. To go back: kubectl podptr uninstall", image)
	}
	return err
}

// DryRun writes the manifests that Install would apply. What Install would refuse
// is only a warning, since whatever manages the cluster may be what applies them.
func DryRun(ctx context.Context, c *installation.Cluster, image string, out io.Writer) error {
	p, d, config, err := prepare(ctx, c, image)
	if err != nil {
		return err
	}
	for _, err := range objections(ctx, c, p, d, config) {
		if err != nil {
			c.Logf("Warning: install would stop here: %v", err)
		}
	}
	manifest := func(meta metav1.ObjectMeta) metav1.ObjectMeta {
		delete(meta.Annotations, installation.AnnotationRevision)
		delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
		return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
	}
	cm := p.NewConfigMap
	cm.APIVersion, cm.Kind, cm.ObjectMeta = "v1", "ConfigMap", manifest(cm.ObjectMeta)
	d.APIVersion, d.Kind, d.ObjectMeta, d.Status = "apps/v1", "Deployment", manifest(d.ObjectMeta), appsv1.DeploymentStatus{}

	_, err = fmt.Fprintf(out, "# Once the pods of %s are ready, scale Deployment %s/%s to 0.\n", installation.Name, c.Namespace, p.Stock.Name)
	var printer printers.YAMLPrinter
	return errors.Join(err, printer.PrintObj(cm, out), printer.PrintObj(d, out))
}

func prepare(ctx context.Context, c *installation.Cluster, image string) (*installation.Plan, *appsv1.Deployment, replica.Config, error) {
	s, err := c.Load(ctx)
	if err != nil {
		return nil, nil, replica.Config{}, err
	}
	p, err := c.Plan(ctx, s)
	if err != nil {
		return nil, nil, replica.Config{}, err
	}
	d, config, err := p.NewDeployment(image)
	return p, d, config, err
}

// objections returns the result of each check, so that the user can mend all at once.
func objections(ctx context.Context, c *installation.Cluster, p *installation.Plan, d *appsv1.Deployment, config replica.Config) []error {
	pod := &d.Spec.Template.Spec
	return []error{
		checkManager(p.Stock),
		checkAutoscalers(ctx, c, p.State),
		checkServiceAccount(ctx, c, pod),
		checkMemory(p, &pod.Containers[config.Container]),
		p.CheckEdits(),
	}
}
