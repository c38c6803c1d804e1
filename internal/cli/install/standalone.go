package install

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Standalone runs podptr beside cluster DNS, which it only reads, and prints the step that would have
// queries reach it. It starts from any state that an earlier command may have left.
func Standalone(ctx context.Context, c *dnscmd.Env, o Options) error {
	c.Logf("Checking permissions, and reading cluster DNS")
	snapshot, err := c.Load(ctx, clusterdns.Scope{AllPods: o.Forward || o.Direct})
	if err != nil {
		return err
	}
	// -n podptr names the standalone's own namespace, which a first install has yet to make.
	if subject := snapshot.Subject(); !subject.Present() && c.Selection != (clusterdns.Selection{}) && c.Selection != (clusterdns.Selection{Namespace: clusterdns.StandaloneName}) {
		return c.Guard(snapshot, deploy.RefuseUnreadable(snapshot, subject))
	}
	s, exists := snapshot.Standalone.Get()
	fromElsewhere := exists && !s.Owner.FromInstall
	kind := deploy.KindFor(snapshot, o.kind())
	if fromElsewhere && o == (Options{Forward: true}) {
		if err := cmp.Or(c.Guard(snapshot, deploy.RefuseForward(snapshot)), c.Guard(snapshot, deploy.RefuseKindChange(snapshot, kind, nil))); err != nil {
			return err
		}
		c.Logf("Leaving the podptr at Service %s as it is.", s)
		return printStep(ctx, c, snapshot, o)
	}
	if o.DryRun == nil && !fromElsewhere {
		if err := c.MayInstallStandalone(ctx, snapshot, kind, o.Domain != ""); err != nil {
			return err
		}
	}
	if refusals := refuseStandalone(ctx, c, snapshot, kind); o.DryRun != nil && deploy.Forceable(refusals) {
		c.Foretell(snapshot, "install", refusals)
	} else if err := c.Guard(snapshot, refusals); err != nil {
		return err
	}
	objects, target, err := planStandalone(ctx, c, snapshot, kind, o)
	if err == nil && o.Forward {
		err = c.Guard(snapshot, deploy.RefuseForward(snapshot))
	}
	if err != nil {
		return err
	}
	c.Warn(health.StandaloneCorefileWarnings(snapshot, target.Corefile))
	if o.DryRun != nil {
		if len(target.Stages(s)) > 1 {
			c.Logf("Warning: these manifests change the standalone's kind. Apply that in two steps, and let the pods be replaced in between. " +
				"First give the forwarding-capable Corefile pods with dnsPolicy ClusterFirst, and only then apply the rest.")
		}
		return printManifests(o.DryRun, `Once the pods are ready, "kubectl podptr status" prints the step that has queries reach them.`, target, deploy.SupportingObjects(kind)...)
	}
	if err := deployStandalone(ctx, c, snapshot, objects, target, o); err != nil {
		return err
	}
	back := "uninstall -n " + clusterdns.StandaloneName
	if image := earlierImage(objects, target); image != "" {
		back = "install --standalone --image " + image
	}
	c.Logf("podptr runs %s beside cluster DNS. To go back: %s", target.Container().Image, c.PluginCommand(back))

	// The step needs a new snapshot, in which the standalone has an address.
	if snapshot, err = c.Load(ctx, clusterdns.Scope{AllPods: true}); err == nil {
		err = printStep(ctx, c, snapshot, o)
	}
	if err != nil {
		return fmt.Errorf("podptr is installed, but the step that has queries reach it is unknown: %w\n  Fix: This prints the step:\n    %s", err, c.PluginCommand("status"))
	}
	return nil
}

// refuseStandalone first asks cluster DNS whether it forwards, if the standalone is to become direct-only.
func refuseStandalone(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot, kind clusterdns.Mode) []deploy.Refusal {
	refusals := deploy.RefuseStandalone(snapshot)
	s, exists := snapshot.Standalone.Get()
	if !exists || s.Mode == kind || !deploy.Forceable(refusals) {
		return refusals
	}
	var zones []clusterdns.Zone
	if kind == clusterdns.DirectOnly {
		zones = clusterdns.NewProber(c.Cluster, snapshot).TraceZones(ctx)
	}
	return append(refusals, deploy.RefuseKindChange(snapshot, kind, zones)...)
}

func planStandalone(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot, kind clusterdns.Mode, o Options) (objects *clusterdns.Objects, _ *deploy.Target, err error) {
	domain := snapshot.Domain()
	if domain != "" && o.Domain != "" && o.Domain != domain {
		return nil, nil, fmt.Errorf("--cluster-domain is %s, but the Corefile has %s", o.Domain, domain)
	}
	if s, exists := snapshot.Standalone.Get(); exists {
		objects = s.Objects.Value()
	} else if objects, err = clusterdns.ReadObjects(ctx, c.Client, clusterdns.StandaloneName, nil); err != nil {
		return nil, nil, err
	}
	target, err := deploy.StandaloneTarget(objects, deploy.StandaloneOptions{Image: o.Image, Domain: cmp.Or(o.Domain, domain), Kind: kind, Upstream: deploy.UpstreamIn(snapshot)})
	if err != nil {
		return nil, nil, err
	}
	return objects, target, complete(ctx, c, target, o)
}

// deployStandalone writes the objects, once a trial pod has shown that its upstream answers.
func deployStandalone(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot, objects *clusterdns.Objects, target *deploy.Target, o Options) error {
	if err := txn.CheckNames(ctx, c.Cluster); err != nil {
		return err
	}
	tests := []txn.TrialTest{func(svc *corev1.Service, trial clusterdns.Replica) error {
		return clusterdns.NewProber(c.Cluster, snapshot).CheckUpstream(ctx, trial, svc, target.Corefile)
	}}
	if o.Forward {
		tests = append(tests, func(_ *corev1.Service, trial clusterdns.Replica) error { return refuseLoop(ctx, c, snapshot, trial) })
	}
	err := c.Transact(ctx, objects, "install", func(j *txn.Journal) error {
		stages := target.Stages(snapshot.Standalone.Value())
		if err := j.Support(ctx, stages[0]); err != nil {
			return err
		}
		if len(stages) == 1 {
			return j.Deploy(ctx, target, tests...)
		}
		c.Logf("Changing the standalone's kind, which replaces its pods twice")
		target.Deployment.Spec.Template.Spec.PriorityClassName = stages[0].Deployment.Spec.Template.Spec.PriorityClassName
		if err := j.Deploy(ctx, stages[0]); err != nil {
			return err
		}
		if err := j.Deploy(ctx, target, tests...); err != nil {
			return err
		}
		return j.Support(ctx, target) // only now can the ClusterRole lose what the earlier pods needed
	})
	if err != nil {
		// This belongs to the rollback, which goes on after ctx has ended.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		c.TellOfNamespace(ctx)
	}
	return remedy.WithOverride(err, o.Overrides)
}
