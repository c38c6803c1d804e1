package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/kube/poll"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// This file tells the user how queries come to reach the standalone.

// printStep prints the step for the route that the user has chosen, unless it has been taken.
func printStep(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot, o Options) error {
	if err := cmp.Or(snapshot.Standalone.Why(), snapshot.Pods.Why()); err != nil {
		return err
	}
	standalone, test := snapshot.Standalone.Value(), "test"
	if len(standalone.Ready()) == 0 {
		return errors.New("the standalone has no ready pod; the status command says why")
	}
	switch route := health.RouteToStandalone(snapshot, health.Trace{}); {
	case o.Forward:
		if err := printForwardStep(ctx, c, snapshot); err != nil {
			return err
		}
	case route == clusterdns.RouteForwarded && standalone.Mode == clusterdns.DirectOnly:
		return errors.New("cluster DNS forwards a zone to it, and it is direct-only; run install again with --route forward")
	case route == clusterdns.RouteForwarded:
		c.Logf(alreadyForwarded)
	case route == clusterdns.RouteDirect:
		c.Logf("%d pods name podptr in their dnsConfig.", len(snapshot.Pods.Value().Clients))
	default:
		steps := []remedy.Step{remedy.For(snapshot).NameInDNSConfig("")}
		// Only a forwarding-capable standalone can show whether forwarding would loop.
		if deploy.RefuseForward(snapshot) == nil && (standalone.Mode == clusterdns.DirectOnly || refuseLoop(ctx, c, snapshot, standalone.Ready()[0].Replica) == nil) {
			steps = append(steps, remedy.ForwardExists)
		}
		state := "No query reaches podptr yet."
		if route == clusterdns.RouteUnknown {
			state = fmt.Sprintf("No pod names it yet, and whether cluster DNS forwards to it is unknown: %v.", snapshot.ForwardedToStandalone().Why())
		}
		c.Logf("%s\n\n%s\n", state, remedy.Text(steps...))
		test += " --dns " + standalone.Address()
	}
	c.Logf("To see whether queries reach podptr: %s", c.PluginCommand("status"))
	c.Logf("To see real etcd members join: %s", c.PluginCommand(test))
	return context.Cause(ctx)
}

const alreadyForwarded = "The Corefile of cluster DNS already forwards pods' reverse zones to podptr."

func printForwardStep(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot) error {
	if err := c.Guard(snapshot, deploy.RefuseForward(snapshot)); err != nil {
		return err
	}
	if standalone := snapshot.Standalone.Value(); !standalone.Owner.FromInstall { // and so has had no trial
		if err := refuseLoop(ctx, c, snapshot, standalone.Ready()[0].Replica); err != nil {
			return err
		}
	}
	steps := remedy.For(snapshot).Forward()
	if len(steps) == 0 {
		c.Logf(alreadyForwarded)
		return nil
	}
	c.Logf("\n%s\n", remedy.Text(steps...))
	c.Warn(health.ForwardWarnings(snapshot))
	c.Logf("Reverse lookups of every pod's address then depend on podptr, and fail while it is down.")
	return nil
}

// refuseLoop returns a permanent error if the forwarded route would loop through a replica of the standalone.
func refuseLoop(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot, r clusterdns.Replica) error {
	loops, err := clusterdns.NewProber(c.Cluster, snapshot).NodesAskClusterDNS(ctx, r)
	switch {
	case err != nil:
		return poll.Permanent(fmt.Errorf("cannot tell whether forwarding would loop: %w", err))
	case loops:
		return poll.Permanent(c.Guard(snapshot, deploy.RefuseLoop()))
	}
	return nil
}
