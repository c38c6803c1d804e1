package uninstall

import (
	"context"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
)

// DryRun lists what Run would change, and what depends on a standalone. It changes nothing.
func DryRun(ctx context.Context, c *dnscmd.Env) error {
	snapshot, err := c.Load(ctx, scope)
	if err != nil {
		return err
	}
	if hasNoServer(snapshot) {
		return sayNotInstalled(c, snapshot)
	}
	server, found := snapshot.Subject().Get()
	if !found {
		return c.Guard(snapshot, deploy.RefuseUnreadable(snapshot, snapshot.Subject()))
	}
	refusals := deploy.RefuseUninstall(snapshot)
	if server.IsStandalone() {
		listDependents(c, snapshot)
		traffic, err := watchTraffic(ctx, c, snapshot)
		if err != nil {
			return err
		}
		refusals = deploy.RefuseRemoval(snapshot, traffic)
	}
	if !deploy.Forceable(refusals) {
		return c.Guard(snapshot, refusals)
	}
	objects := server.Objects.Value()
	removals, err := txn.Removals(ctx, c.Cluster, c.Logf, objects)
	if err != nil {
		return err
	}
	restores := objects.Original != nil && (objects.Installed() || clusterdns.Replicas(objects.Original) == 0)
	if restores {
		c.Logf("Would scale Deployment %s/%s from %d to %d.", objects.Namespace, objects.Original.Name, clusterdns.Replicas(objects.Original), objects.ReplicasToRestore())
	}
	if !restores && len(removals) == 0 {
		return sayNotInstalled(c, snapshot)
	}
	list(c, "Would delete:", removals)
	c.Foretell(snapshot, "uninstall", refusals)
	return nil
}

// listDependents leaves out what is unknown, since a refusal says that.
func listDependents(c *dnscmd.Env, snapshot *clusterdns.Snapshot) {
	var names []string
	if pods, listed := snapshot.Pods.Get(); listed {
		for _, pod := range pods.Naming() {
			names = append(names, "Pod "+pod.String())
		}
	}
	list(c, "These name podptr in their dnsConfig:", slices.Concat(names, snapshot.Workloads.Value()))
}

func list(c *dnscmd.Env, title string, items []string) {
	if len(items) > 0 {
		c.Logf("%s\n  %s", title, strings.Join(items, "\n  "))
	}
}
