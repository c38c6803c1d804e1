package uninstall

import (
	"context"
	"errors"
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
)

// scope has all that can depend on a standalone.
var scope = clusterdns.Scope{PodsOfStandalone: true, Workloads: true}

// Run brings the original Deployment back and removes the installation, or removes
// a standalone. If the original does not come to answer before ctx ends, podptr stays.
func Run(ctx context.Context, c *dnscmd.Env) error {
	snapshot, err := c.Load(ctx, scope)
	if err != nil {
		return err
	}
	if hasNoServer(snapshot) {
		return sayNotInstalled(c, snapshot)
	}
	subject := snapshot.Subject()
	switch err := c.MayUninstall(ctx, subject.Value()); {
	case err != nil:
		return err
	case subject.Unknown():
		return c.Guard(snapshot, deploy.RefuseUnreadable(snapshot, subject))
	case subject.Value().IsStandalone():
		return removeStandalone(ctx, c, snapshot)
	}
	return restoreOriginal(ctx, c, snapshot)
}

// hasNoServer reports whether the command's subject is known not to exist, or to be meant to have no pods.
func hasNoServer(snapshot *clusterdns.Snapshot) bool {
	subject := snapshot.Subject()
	return subject.Absent() || subject.Present() && !subject.Value().IsStandalone() && snapshot.HasNoDNSPods()
}

// sayNotInstalled does so only if that is known.
func sayNotInstalled(c *dnscmd.Env, snapshot *clusterdns.Snapshot) error {
	if err := c.Guard(snapshot, deploy.RefuseToCallAbsent(snapshot)); err != nil {
		return err
	}
	if snapshot.Standalone.Absent() || snapshot.Subject().Absent() {
		c.Logf("podptr is not installed.")
	} else {
		c.Logf("podptr is not installed in cluster DNS, behind Service %s.", snapshot.Subject().Value())
	}
	return nil
}

// restoreOriginal gives cluster DNS back to the original Deployment, and deletes podptr's.
func restoreOriginal(ctx context.Context, c *dnscmd.Env, snapshot *clusterdns.Snapshot) error {
	refusals := deploy.RefuseUninstall(snapshot)
	refusal := c.Guard(snapshot, refusals)
	if !deploy.Forceable(refusals) {
		return refusal
	}
	server := snapshot.ClusterDNS.Value()
	objects := server.Objects.Value()
	// A cluster without DNS gets the original back in any case. Only the deletion is refused then.
	if refusal != nil {
		if serves, err := txn.Serves(ctx, c.Cluster, objects); err != nil || serves {
			return errors.Join(refusal, err)
		}
	}
	if _, err := deploy.NewPlan(snapshot); err != nil && objects.Installed() && refusal == nil {
		c.Logf("Warning: cannot tell whether ConfigMap %s has edits that would be lost: %v", objects.Name, err)
	}
	nothingToRestore := false
	err := c.Transact(ctx, objects, "uninstall", func(j *txn.Journal) error {
		if nothingToRestore = !objects.Installed() && j.OriginalServed(); nothingToRestore {
			return tidy(ctx, j, objects)
		}
		if err := scaleOriginalUp(ctx, c, j, server); err != nil || refusal != nil {
			return err
		}
		return j.Remove(ctx)
	})
	if err != nil {
		return err
	}
	if nothingToRestore {
		return sayNotInstalled(c, snapshot)
	}
	c.Logf("Cluster DNS runs Deployment %s again.", objects.Original.Name)
	if refusal != nil {
		return fmt.Errorf("nothing was deleted, since %w", refusal)
	}
	return nil
}

// tidy removes what a killed command, or a removal by hand, has left.
func tidy(ctx context.Context, j *txn.Journal, s *clusterdns.Objects) error {
	if n := clusterdns.Replicas(s.Original); n > 0 {
		if err := j.ScaleOriginal(ctx, n); err != nil { // for its annotations
			return err
		}
	}
	return j.Remove(ctx)
}

func scaleOriginalUp(ctx context.Context, c *dnscmd.Env, j *txn.Journal, s *clusterdns.Server) error {
	if err := s.OriginalSource.Err; err != nil {
		c.Logf("Warning: going by readiness alone: %v", err)
	}
	if err := j.ScaleOriginal(ctx, s.Objects.Value().ReplicasToRestore()); err != nil {
		return err
	}
	return j.AwaitOriginal(ctx, s.OriginalSource.Corefile)
}
