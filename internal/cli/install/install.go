package install

import (
	"context"
	"errors"
	"fmt"
	"io"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/cli/manifests"
)

// Run makes podptr the cluster's DNS, starting from any state that an earlier command may have
// left. If it fails or ctx ends, it undoes its changes.
func Run(ctx context.Context, c *installation.Cluster, image string) error {
	c.Logf("Checking permissions, and what manages cluster DNS")
	p, target, err := prepare(ctx, c, image, installation.ToInstall)
	if err != nil {
		return err
	}
	if err := errors.Join(objections(ctx, c, p, target)...); err != nil {
		return err
	}
	c.Logf("Copying the Corefile of ConfigMap %s/%s", c.Namespace, p.OriginalSource.ConfigMap)
	for _, note := range p.Notes {
		c.Logf("  %s", note)
	}
	warn(ctx, c, p, target)

	err = c.Transact(ctx, p.Objects, "install", func(j *installation.Journal) error {
		if err := j.Deploy(ctx, target); err != nil {
			return err
		}
		if err := j.ScaleOriginal(ctx, 0); err != nil {
			return err
		}
		return j.AwaitOriginal(ctx, nil)
	})
	if err == nil {
		c.Logf("Cluster DNS runs %s. To go back: %s", target.Container().Image, wayBack(c, p.Objects, target))
		c.Logf("To see real etcd members join: %s", c.PluginCommand("test"))
	}
	return err
}

// wayBack returns the command that takes back an install which found the cluster in state s.
func wayBack(c *installation.Cluster, s *clusterdns.Objects, target *manifests.Target) string {
	if s.Deployment != nil {
		for _, before := range s.Deployment.Spec.Template.Spec.Containers {
			if now := target.Container(); before.Name == now.Name && before.Image != now.Image {
				return c.Command(s.InstallCommand() + " --image " + before.Image)
			}
		}
	}
	return c.Command("uninstall")
}

// DryRun writes the manifests that Run would apply. What Run would refuse is only
// a warning, since whatever manages the cluster may be what applies them.
func DryRun(ctx context.Context, c *installation.Cluster, image string, out io.Writer) error {
	p, target, err := prepare(ctx, c, image, installation.Needs{})
	if err != nil {
		return err
	}
	for _, err := range objections(ctx, c, p, target) {
		if err != nil {
			c.Logf("Warning: install would stop here: %v", err)
		}
	}
	warn(ctx, c, p, target)

	return printManifests(out, fmt.Sprintf("Once the pods of %s are ready, scale Deployment %s/%s to 0.", clusterdns.Name, c.Namespace, p.Original.Name), target)
}

func printManifests(out io.Writer, comment string, target *manifests.Target, before ...manifests.Object) error {
	cm, d := target.ConfigMap, target.Deployment
	cm.APIVersion, cm.Kind, cm.ObjectMeta = "v1", "ConfigMap", installation.Manifest(cm.ObjectMeta)
	d.APIVersion, d.Kind, d.ObjectMeta, d.Status = "apps/v1", "Deployment", installation.Manifest(d.ObjectMeta), appsv1.DeploymentStatus{}

	_, err := fmt.Fprintf(out, "# %s\n", comment)
	var printer printers.YAMLPrinter
	for _, object := range append(before, cm, d) {
		err = errors.Join(err, printer.PrintObj(object, out))
	}
	return err
}

func prepare(ctx context.Context, c *installation.Cluster, image string, needs installation.Needs) (*manifests.Plan, *manifests.Target, error) {
	s, err := c.Load(ctx, needs)
	if err != nil {
		return nil, nil, err
	}
	if s.Standalone() {
		return nil, nil, fmt.Errorf("the Service %s/%s is a standalone podptr, not cluster DNS; to upgrade that, use --standalone", c.Namespace, s.Service.Name)
	}
	p, err := c.Plan(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	target, err := p.Target(image)
	if err != nil {
		return nil, nil, err
	}
	return p, target, c.Size(ctx, target)
}

// objections returns the result of each check, so that the user can mend all at once.
func objections(ctx context.Context, c *installation.Cluster, p *manifests.Plan, target *manifests.Target) []error {
	return []error{
		c.Guard(refuseManagers(c, p.Objects)),
		checkAutoscalers(ctx, c, p.Objects),
		checkServiceAccount(ctx, c, &target.Deployment.Spec.Template.Spec),
		c.Guard(c.RefuseEdits(p)),
	}
}
