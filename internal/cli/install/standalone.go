package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/kube/poll"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Standalone runs podptr beside cluster DNS, which it only reads, and prints the step that would have
// queries reach it. It starts from any state that an earlier command may have left.
func Standalone(ctx context.Context, c *dnscmd.Env, o Options) error {
	c.Logf("Checking permissions, and reading cluster DNS")
	dns := c.Describe(ctx)
	judge := remedy.For(dns)
	if s := dns.Standalone; s != nil && !s.MadeByInstall() && o == (Options{Forward: true}) {
		c.Logf("Leaving the podptr at Service %s as it is.", s)
		return printStep(ctx, c, o)
	}
	if o.DryRun == nil && (dns.Standalone == nil || dns.Standalone.MadeByInstall()) {
		if err := c.MayInstallStandalone(ctx, &dns.DNS, o.Domain != ""); err != nil {
			return err
		}
	}
	if refusals := judge.RefuseStandalone(); o.DryRun == nil || !remedy.Forceable(refusals) {
		if err := c.Guard(refusals); err != nil {
			return err
		}
	}
	objects, target, err := planStandalone(ctx, c, dns, o)
	if err != nil {
		return err
	}
	if o.Forward {
		if err := refuseForward(ctx, c, dns); err != nil {
			return err
		}
	}
	c.Warn(judge.Lacks(target.Corefile))
	if o.DryRun != nil {
		return printManifests(o.DryRun, `Once the pods are ready, "kubectl podptr status" prints the step that has queries reach them.`, target, deploy.SupportingObjects()...)
	}
	if err := txn.CheckNames(ctx, c.Cluster); err != nil {
		return err
	}

	tests := []func(clusterdns.Replica) error{func(trial clusterdns.Replica) error { return dns.CheckPassingOn(ctx, trial, target.Corefile) }}
	if o.Forward {
		tests = append(tests, func(trial clusterdns.Replica) error { return refuseLoop(ctx, c, dns, trial) })
	}
	err = c.Transact(ctx, objects, "install", func(j *txn.Journal) error {
		if err := j.Support(ctx, target); err != nil {
			return err
		}
		return j.Deploy(ctx, target, tests...)
	})
	if err != nil {
		c.TellOfNamespace(ctx)
		return remedy.WithOverride(err, o.Overrides)
	}
	back := "uninstall -n " + clusterdns.StandaloneName
	if image := earlierImage(objects, target); image != "" {
		back = "install --standalone --image " + image
	}
	c.Logf("podptr runs %s beside cluster DNS. To go back: %s", target.Container().Image, c.PluginCommand(back))
	return printStep(context.WithoutCancel(ctx), c, o)
}

func planStandalone(ctx context.Context, c *dnscmd.Env, dns *clusterdns.Describer, o Options) (objects *clusterdns.Objects, _ *deploy.Target, err error) {
	if domain := dns.Domain(); domain != "" && o.Domain != "" && o.Domain != domain {
		return nil, nil, fmt.Errorf("--cluster-domain is %s, but the Corefile has %s", o.Domain, domain)
	}
	options := deploy.StandaloneOptions{Image: o.Image, Domain: cmp.Or(o.Domain, dns.Domain())}
	if dns.Cluster != nil {
		options.ClusterDNS, options.DNSNamespace = dns.Cluster.Address(), dns.Cluster.Service.Namespace
	}
	if dns.Standalone != nil {
		objects = dns.Standalone.Objects
	} else if objects, err = clusterdns.ReadObjects(ctx, c.Client, clusterdns.StandaloneName, nil); err != nil {
		return nil, nil, err
	}
	target, err := deploy.StandaloneTarget(objects, options)
	if err != nil {
		return nil, nil, err
	}
	return objects, target, complete(ctx, c, target, o)
}

func refuseForward(ctx context.Context, c *dnscmd.Env, dns *clusterdns.Describer) error {
	if err := dns.ListPods(ctx); err != nil {
		return err
	}
	return c.Guard(remedy.For(dns).RefuseForward())
}

// refuseLoop returns a permanent error if the forwarded route would loop through a replica of the standalone.
func refuseLoop(ctx context.Context, c *dnscmd.Env, dns *clusterdns.Describer, r clusterdns.Replica) error {
	loops, err := dns.NodesAskClusterDNS(ctx, r)
	switch {
	case err != nil:
		return poll.Permanent(fmt.Errorf("cannot tell whether forwarding would loop: %w", err))
	case loops:
		return poll.Permanent(c.Guard(remedy.For(dns).RefuseLoop()))
	}
	return nil
}

// printStep reads the cluster again, now that the standalone has an address.
func printStep(ctx context.Context, c *dnscmd.Env, o Options) error {
	dns := c.Describe(ctx)
	judge := remedy.For(dns)
	if len(dns.Standalone.Ready()) == 0 {
		return errors.New("the standalone has no ready pod; the status command says why")
	}
	if err := dns.ListPods(ctx); err != nil {
		return err
	}
	switch {
	case o.Forward:
		if !dns.Standalone.MadeByInstall() { // and so has had no trial
			if err := cmp.Or(c.Guard(judge.RefuseForward()), refuseLoop(ctx, c, dns, dns.Standalone.Ready()[0].Replica)); err != nil {
				return err
			}
		}
		if steps := judge.Forward(); len(steps) > 0 {
			c.Logf("\n%s\n", remedy.Text(steps...))
			c.Warn(judge.ForwardWarnings())
			c.Logf("Reverse lookups of every pod's address then depend on podptr, and fail while it is down.")
			break
		}
		fallthrough
	case judge.Forwarded(remedy.Trace{}):
		c.Logf("The Corefile of cluster DNS already forwards pods' reverse zones to podptr.")
	case len(dns.Pods.Clients) > 0:
		c.Logf("%d pods name it in their dnsConfig.", len(dns.Pods.Clients))
	default:
		steps := []remedy.Step{judge.NameInDNSConfig("")}
		if judge.RefuseForward() == nil && refuseLoop(ctx, c, dns, dns.Standalone.Ready()[0].Replica) == nil {
			steps = append(steps, remedy.ForwardExists)
		}
		c.Logf("No query reaches it yet.\n\n%s\n", remedy.Text(steps...))
		c.Logf("To see whether queries reach it: %s", c.PluginCommand("status"))
		c.Logf("To see real etcd members join: %s", c.PluginCommand("test --dns "+dns.Standalone.Address()))
		return nil
	}
	c.Logf("To see whether queries reach it: %s", c.PluginCommand("status"))
	c.Logf("To see real etcd members join: %s", c.PluginCommand("test"))
	return nil
}
