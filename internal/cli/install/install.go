package install

import (
	"context"
	"errors"
	"fmt"
	"io"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Options are the command's own flags.
type Options struct {
	Image     string // empty to keep the installed one
	Overrides cmdutil.Overrides
	// DryRun, unless it is nil, gets the manifests in place of the cluster.
	DryRun io.Writer

	// These are only for a standalone.
	Domain string // empty for that of cluster DNS
	// Forward and Direct say that --route names that route, and so the kind of standalone.
	Forward, Direct bool
}

// kind returns the one that the user asks for, or UnknownMode.
func (o Options) kind() clusterdns.Mode {
	switch {
	case o.Forward:
		return clusterdns.ForwardingCapable
	case o.Direct:
		return clusterdns.DirectOnly
	}
	return clusterdns.UnknownMode
}

// Run makes podptr the cluster's DNS, starting from any state that an earlier command may have
// left. If it fails or ctx ends, it rolls back its changes.
func Run(ctx context.Context, c *dnscmd.Env, o Options) error {
	if o.DryRun == nil {
		c.Logf("Checking permissions, and what manages cluster DNS")
	}
	snapshot, err := c.Load(ctx, clusterdns.Scope{})
	if err != nil {
		return err
	}
	if err := checkSelection(ctx, c, snapshot, o); err != nil {
		return err
	}
	refusals := deploy.RefuseInstall(snapshot)
	plan, err := deploy.NewPlan(snapshot)
	if err != nil {
		return c.Guard(snapshot, refusals)
	}
	refusals = append(refusals, deploy.RefuseBlindInstall(snapshot)...)
	target, err := plan.Target(o.Image)
	if err == nil {
		err = complete(ctx, c, target, o)
	}
	if err != nil {
		return err
	}
	warnings := health.InstallWarnings(remedy.For(snapshot), plan, target)
	if o.DryRun != nil { // whatever manages the cluster may be what applies the manifests
		c.Foretell(snapshot, "install", refusals)
		c.Warn(warnings)
		return printManifests(o.DryRun, fmt.Sprintf("Once the pods of %s are ready, scale Deployment %s/%s to 0.", clusterdns.Name, plan.Namespace, plan.Original.Name), target)
	}
	if err := c.Guard(snapshot, refusals); err != nil {
		return err
	}
	c.Logf("Copying the Corefile of ConfigMap %s/%s", plan.Namespace, plan.OriginalSource.ConfigMap)
	for _, note := range plan.Notes {
		c.Logf("  %s", note)
	}
	c.Warn(warnings)
	if err := replace(ctx, c, plan, target); err != nil {
		return remedy.WithOverride(err, o.Overrides)
	}
	back := "uninstall"
	if image := earlierImage(plan.Objects, target); image != "" {
		back = "install --image " + image
	}
	c.Logf("Cluster DNS runs %s. To go back: %s", target.Container().Image, remedy.For(snapshot).Command(snapshot.ClusterDNS.Value(), back))
	c.Logf("To see real etcd members join: %s", c.PluginCommand("test"))
	return nil
}

// checkSelection returns an error if -n or --service names something other than cluster DNS, or if the user lacks the rights for it.
func checkSelection(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot, o Options) error {
	if subject := snapshot.Subject(); c.Selection != (clusterdns.Selection{}) {
		if s, found := subject.Get(); !found {
			return c.Guard(snapshot, deploy.RefuseUnreadable(snapshot, subject))
		} else if s.IsStandalone() {
			return fmt.Errorf("the Service %s is a standalone podptr, not cluster DNS; to upgrade that, use --standalone", s)
		}
	}
	if o.DryRun != nil {
		return nil
	}
	return c.MayInstall(ctx, snapshot)
}

// replace brings up podptr's pods, and only then scales the original CoreDNS to 0.
func replace(ctx context.Context, c *dnscmd.Env, plan *deploy.Plan, target *deploy.Target) error {
	return c.Transact(ctx, plan.Objects, "install", func(j *txn.Journal) error {
		if err := j.Deploy(ctx, target); err != nil {
			return err
		}
		if err := j.ScaleOriginal(ctx, 0); err != nil {
			return err
		}
		j.WarnAtEdits(ctx, plan.EditWarning())
		return j.AwaitOriginal(ctx, nil)
	})
}

// complete gives t the memory that the cluster's size calls for, and then the user's overrides.
func complete(ctx context.Context, c *dnscmd.Env, t *deploy.Target, o Options) error {
	pods, err := clusterdns.CountPods(ctx, c.Client, t.HasMemoryFor)
	if err != nil {
		return err
	}
	if !t.HasMemoryFor(pods) {
		c.Logf("Giving %s a memory limit of %dMi in place of %s, for the cluster's %d unfinished pods",
			t.Deployment.Name, deploy.MemoryFor(pods), t.Container().Resources.Limits.Memory(), pods)
		t.SetMemoryFor(pods)
	}
	if o.Overrides == "" {
		return nil
	}
	return o.Overrides.Apply(&t.Deployment.Spec.Template.ObjectMeta, &t.Deployment.Spec.Template.Spec)
}

// earlierImage returns the one that target takes the place of, quoted for a shell, or "" if there is none.
func earlierImage(s *clusterdns.Objects, target *deploy.Target) string {
	if s.Deployment != nil {
		for _, before := range s.Deployment.Spec.Template.Spec.Containers {
			if now := target.Container(); before.Name == now.Name && before.Image != now.Image {
				return kube.ShellWord(before.Image)
			}
		}
	}
	return ""
}

func printManifests(out io.Writer, comment string, target *deploy.Target, before ...deploy.Object) error {
	cm, d := target.ConfigMap, target.Deployment
	cm.APIVersion, cm.Kind, cm.ObjectMeta = "v1", "ConfigMap", txn.Manifest(cm.ObjectMeta)
	d.APIVersion, d.Kind, d.ObjectMeta, d.Status = "apps/v1", "Deployment", txn.Manifest(d.ObjectMeta), appsv1.DeploymentStatus{}

	_, err := fmt.Fprintf(out, "# %s\n", comment)
	var printer printers.YAMLPrinter
	for _, object := range append(before, cm, d) {
		err = errors.Join(err, printer.PrintObj(object, out))
	}
	return err
}
