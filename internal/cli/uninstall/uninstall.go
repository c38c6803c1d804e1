package uninstall

import (
	"cmp"
	"context"
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Run brings the original Deployment back and removes the installation. If
// the original does not come to answer before ctx ends, podptr stays.
func Run(ctx context.Context, c *dnscmd.Env) error {
	dns := c.Describe(ctx)
	judge, server := remedy.For(dns), dns.Subject()
	if judge.HasNoDNSPods() {
		c.Logf("podptr is not installed.")
		return nil
	}
	if err := c.MayUninstall(ctx, server); err != nil {
		return err
	}
	if server != nil && server.IsStandalone() {
		return removeStandalone(ctx, c, dns)
	}
	if err := dns.SamplePods(ctx); err != nil {
		return err
	}
	refusals := judge.RefuseUninstall()
	refusal := c.Guard(refusals)
	if !remedy.Forceable(refusals) {
		return refusal
	}
	// A cluster without DNS gets its own back in any case. Only the deletion is refused then.
	s := server.Objects
	if refusal != nil {
		if serves, err := txn.Serves(ctx, c.Cluster, s); err != nil || serves {
			return cmp.Or(err, refusal)
		}
	}
	if _, err := deploy.NewPlan(server); err != nil && s.Installed() {
		c.Logf("Warning: cannot tell whether ConfigMap %s has edits that would be lost: %v", s.Name, err)
	}
	outcome := fmt.Sprintf("Cluster DNS runs Deployment %s again.", s.Original.Name)
	err := c.Transact(ctx, s, "uninstall", func(j *txn.Journal) error {
		if !s.Installed() && j.OriginalServed() {
			outcome = "podptr is not installed."
			return tidy(ctx, j, s)
		}
		if err := restoreOriginal(ctx, c, j, server); err != nil || refusal != nil {
			return err
		}
		return j.Remove(ctx)
	})
	if err != nil {
		return err
	}
	c.Logf("%s", outcome)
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

func restoreOriginal(ctx context.Context, c *dnscmd.Env, j *txn.Journal, s *clusterdns.Server) error {
	if err := s.OriginalSource.Err; err != nil {
		c.Logf("Warning: going by readiness alone: %v", err)
	}
	if err := j.ScaleOriginal(ctx, s.Objects.ReplicasToRestore()); err != nil {
		return err
	}
	return j.AwaitOriginal(ctx, s.OriginalSource.Corefile)
}
