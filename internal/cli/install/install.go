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
)

// Options are the user's choices.
type Options struct {
	Image string // empty to keep the installed one
	Force bool   // disregard the marks of a manager
}

// Run makes podptr the cluster's DNS, starting from any state that an earlier command may have
// left. If it fails or ctx ends, it undoes its changes.
func Run(ctx context.Context, c *installation.Cluster, o Options) error {
	c.Logf("Checking permissions, memory, and what manages cluster DNS")
	p, target, err := prepare(ctx, c, o, installation.ToInstall)
	if err != nil {
		return err
	}
	if err := errors.Join(objections(ctx, c, o, p, target)...); err != nil {
		return err
	}
	c.Logf("Copying the Corefile of ConfigMap %s/%s", c.Namespace, p.StockSource.ConfigMap)
	for _, note := range p.Notes {
		c.Logf("  %s", note)
	}
	warn(ctx, c, p, target)

	err = c.Transact(ctx, p.State, "install", func(j *installation.Journal) error {
		if err := j.Deploy(ctx, target); err != nil {
			return err
		}
		if err := j.ScaleStock(ctx, 0); err != nil {
			return err
		}
		_, err := c.AwaitRollout(ctx, p.Service, p.Stock.Name)
		return err
	})
	if err == nil {
		c.Logf("Cluster DNS runs %s. To go back: %s", target.Container().Image, c.Command("uninstall"))
		c.Logf("To see real etcd members join: kubectl podptr test")
	}
	return err
}

// DryRun writes the manifests that Run would apply. What Run would refuse is only
// a warning, since whatever manages the cluster may be what applies them.
func DryRun(ctx context.Context, c *installation.Cluster, o Options, out io.Writer) error {
	p, target, err := prepare(ctx, c, o, nil)
	if err != nil {
		return err
	}
	for _, err := range objections(ctx, c, o, p, target) {
		if err != nil {
			c.Logf("Warning: install would stop here: %v", err)
		}
	}
	warn(ctx, c, p, target)

	manifest := func(meta metav1.ObjectMeta) metav1.ObjectMeta {
		delete(meta.Annotations, installation.AnnotationRevision)
		delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
		return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
	}
	cm, d := target.ConfigMap, target.Deployment
	cm.APIVersion, cm.Kind, cm.ObjectMeta = "v1", "ConfigMap", manifest(cm.ObjectMeta)
	d.APIVersion, d.Kind, d.ObjectMeta, d.Status = "apps/v1", "Deployment", manifest(d.ObjectMeta), appsv1.DeploymentStatus{}

	_, err = fmt.Fprintf(out, "# Once the pods of %s are ready, scale Deployment %s/%s to 0.\n", installation.Name, c.Namespace, p.Stock.Name)
	var printer printers.YAMLPrinter
	return errors.Join(err, printer.PrintObj(cm, out), printer.PrintObj(d, out))
}

func prepare(ctx context.Context, c *installation.Cluster, o Options, needs []access.Permission) (*installation.Plan, *installation.Target, error) {
	s, err := c.Load(ctx, needs)
	if err != nil {
		return nil, nil, err
	}
	p, err := c.Plan(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	target, err := p.Target(o.Image)
	return p, target, err
}

// objections returns the result of each check, so that the user can mend all at once.
func objections(ctx context.Context, c *installation.Cluster, o Options, p *installation.Plan, target *installation.Target) []error {
	return []error{
		checkManager(c, p.Stock, o.Force),
		checkAutoscalers(ctx, c, p.State),
		checkServiceAccount(ctx, c, &target.Deployment.Spec.Template.Spec),
		checkMemory(p, target.Container()),
		p.CheckEdits(),
	}
}
