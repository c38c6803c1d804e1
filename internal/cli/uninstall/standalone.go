package uninstall

import (
	"context"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// removeStandalone deletes the objects that "install --standalone" made, unless something depends on them.
func removeStandalone(ctx context.Context, c *dnscmd.Env, dns *clusterdns.Describer) error {
	if err := c.Guard(remedy.For(dns).RefuseRemoval(findUse(ctx, c, dns))); err != nil {
		return err
	}
	if err := c.Transact(ctx, dns.Standalone.Objects, "uninstall", func(j *txn.Journal) error { return j.Remove(ctx) }); err != nil {
		return err
	}
	c.Logf("The standalone podptr is removed.")
	c.TellOfNamespace(ctx)
	return nil
}

// findUse watches for queries only if no object is seen to name the standalone.
func findUse(ctx context.Context, c *dnscmd.Env, dns *clusterdns.Describer) (use remedy.Use) {
	if use.Err = dns.ListPods(ctx); use.Err == nil {
		use.Workloads, use.Err = dns.WorkloadsNaming(ctx)
	}
	if use.Err != nil || len(dns.Standalone.Ready()) == 0 || remedy.For(dns).IsInUse(use) {
		return use
	}
	if use.Zones = dns.TraceZones(ctx); !remedy.For(dns).IsInUse(use) {
		c.Logf("Watching for %s whether any query arrives at podptr", clusterdns.TrafficWindow)
		use.Queries, use.Err = dns.Traffic(ctx)
	}
	return use
}
