package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"github.com/podptr/podptr/internal/cli/access"
	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/cli/manifests"
)

// Standalone runs podptr beside cluster DNS, which it only reads, and prints the step that would have
// queries reach it. It starts from any state that an earlier command may have left.
func Standalone(ctx context.Context, c *installation.Cluster, o manifests.StandaloneOptions) error {
	c.Logf("Checking permissions, and reading cluster DNS")
	if err := access.CheckUser(ctx, c.Client, clusterdns.StandaloneName, installation.ToInstallStandalone); err != nil {
		return err
	}
	where := *c // of cluster DNS
	s, target, err := prepareStandalone(ctx, c, o)
	if err != nil {
		return err
	}
	instead := fmt.Sprintf("Instead, commit the output of %q", c.PluginCommand("install --standalone --dry-run --image REF"))
	if err := c.Guard(installation.RefuseGitOps(s.All(), instead)); err != nil {
		return err
	}

	err = c.MakeSupportingObjects(ctx, target)
	if err == nil {
		err = deployStandalone(ctx, c, s, target)
	}
	if err != nil {
		if s.Service == nil { // an earlier Service stays, since its address may be in use
			err = errors.Join(err, c.RemoveSupportingObjects(ctx))
		}
		return err
	}
	c.Logf("podptr runs %s beside cluster DNS. To go back: %s", target.Container().Image, wayBack(c, s, target))
	return printNextStep(context.WithoutCancel(ctx), &where)
}

func deployStandalone(ctx context.Context, c *installation.Cluster, planned *clusterdns.Objects, target *manifests.Target) error {
	now, err := c.LoadStandalone(ctx)
	if err != nil {
		return err
	}
	if now.Service == nil {
		return errors.New("somebody else has deleted Service " + clusterdns.StandaloneName)
	}
	s := *planned
	s.Service = now.Service
	return c.Transact(ctx, &s, "install", func(j *installation.Journal) error { return j.Deploy(ctx, target) })
}

// StandaloneDryRun writes the manifests that Standalone would apply.
func StandaloneDryRun(ctx context.Context, c *installation.Cluster, o manifests.StandaloneOptions, out io.Writer) error {
	_, target, err := prepareStandalone(ctx, c, o)
	if err != nil {
		return err
	}
	return printManifests(out, fmt.Sprintf("Once the pods are ready, %q prints the step that has queries reach them.", "kubectl podptr status"),
		target, manifests.SupportingObjects()...)
}

// prepareStandalone turns c from cluster DNS to the standalone.
func prepareStandalone(ctx context.Context, c *installation.Cluster, o manifests.StandaloneOptions) (*clusterdns.Objects, *manifests.Target, error) {
	dns := c.Describe(ctx)
	if dns.Standalone != nil && !dns.Standalone.Installed() {
		return nil, nil, fmt.Errorf("podptr already runs at Service %s, from manifests; to change its image, set it in their kustomization and apply that again", dns.Standalone)
	}
	if dns.Cluster != nil {
		o.DNSNamespace = dns.Cluster.Service.Namespace
	} else if c.Namespace != "" && c.Namespace != clusterdns.StandaloneName || c.Service != "" {
		return nil, nil, dns.ClusterErr
	}
	if domain := dns.Domain(); domain != "" && o.Domain != "" && o.Domain != domain {
		return nil, nil, fmt.Errorf("--cluster-domain is %s, but the Corefile has %s", o.Domain, domain)
	}
	o.Domain = cmp.Or(o.Domain, dns.Domain())

	c.Namespace, c.Service = clusterdns.StandaloneName, ""
	s, err := c.LoadStandalone(ctx)
	if err != nil {
		return nil, nil, err
	}
	target, err := manifests.StandaloneTarget(s, o)
	if err != nil {
		return nil, nil, err
	}
	return s, target, c.Size(ctx, target)
}

func printNextStep(ctx context.Context, c *installation.Cluster) error {
	dns := c.Describe(ctx)
	if dns.Standalone == nil {
		return errors.New("somebody else has deleted Service " + clusterdns.StandaloneName)
	}
	if err := dns.ListPods(ctx); err != nil {
		return fmt.Errorf("%w; %q prints the step that has queries reach podptr", err, c.PluginCommand("status"))
	}
	steps := advice.For(dns).Connect("NAMESPACE", netip.Addr{})
	switch {
	case len(steps) == 0:
		c.Logf("The Corefile of cluster DNS already forwards the pods' reverse zones to it.")
	case len(dns.Pods.Clients) > 0:
		c.Logf("%d pods name it in their dnsConfig.", len(dns.Pods.Clients))
	default:
		c.Logf("No query reaches it yet.")
		for _, step := range steps {
			c.Logf("\n%s\n", step)
		}
		if !advice.For(dns).CanForward() {
			c.Logf("All lookups of those pods then depend on podptr. To see real etcd members join: %s", c.PluginCommand("test --dns "+dns.Standalone.Address()))
			return nil
		}
		for _, warning := range advice.For(dns).Overlaps() {
			c.Logf("Warning: %s.", warning)
		}
		c.Logf("Reverse lookups of every pod's address then depend on podptr, and fail while it is down.")
	}
	c.Logf("To see whether queries reach it: %s", c.PluginCommand("status"))
	c.Logf("To see real etcd members join: %s", c.PluginCommand("test"))
	return nil
}
