package uninstall

import (
	"context"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
)

// removeStandalone deletes the objects that "install --standalone" made, unless something depends on them.
func removeStandalone(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot) error {
	traffic, err := watchTraffic(ctx, c, snapshot)
	if err != nil {
		return err
	}
	if err := c.Guard(snapshot, deploy.RefuseRemoval(snapshot, traffic)); err != nil {
		return err
	}
	if err := c.Transact(ctx, snapshot.Standalone.Value().Objects.Value(), "uninstall", func(j *txn.Journal) error { return j.Remove(ctx) }); err != nil {
		return err
	}
	c.Logf("The standalone podptr is removed.")
	c.TellOfNamespace(ctx)
	return nil
}

// watchTraffic looks for queries, for as long as nothing else is seen to depend on the standalone. Its error is that ctx has ended.
func watchTraffic(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot) (traffic deploy.Traffic, _ error) {
	seemsUnused := func() bool { return len(deploy.Dependents(snapshot, traffic)) == 0 }
	if len(snapshot.Standalone.Value().Ready()) == 0 || !seemsUnused() {
		return traffic, nil
	}
	prober := clusterdns.NewProber(c.Cluster, snapshot)
	if traffic.Zones = prober.TraceZones(ctx); seemsUnused() {
		c.Logf("Watching for %s whether any query arrives at podptr", clusterdns.TrafficWindow)
		traffic.Queries, traffic.Err = prober.Traffic(ctx)
	}
	return traffic, context.Cause(ctx)
}
