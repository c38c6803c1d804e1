package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
)

// Run brings the stock Deployment back and removes the installation. If
// stock does not come to answer before ctx ends, podptr stays.
func Run(ctx context.Context, c *installation.Cluster) error {
	s, err := c.LoadEither(ctx, installation.ToUninstall)
	if err != nil {
		return err
	}
	switch {
	case s.Standalone():
		return removeStandalone(ctx, c, s)
	case s.Stock == nil:
		return s.StockErr
	case !s.Installed() && clusterdns.Replicas(s.Stock) > 0:
		if dns := c.Describe(ctx); dns.Cluster.HasPodptr() && !dns.Cluster.Installed() {
			return fmt.Errorf("cluster DNS has podptr built in, and not from install. To remove it, take out its stanza %s, and only then go back to the earlier image; see %s",
				dns.InCorefile(dns.Cluster), clusterdns.HelmSteps)
		}
	}
	// A cluster without DNS gets its own back in any case. Only the deletion is refused then.
	refusal := objections(ctx, c, s)
	if refusal != nil {
		if serves, err := c.Serves(ctx, s); err != nil || serves {
			return cmp.Or(err, refusal)
		}
	}
	outcome := fmt.Sprintf("Cluster DNS runs Deployment %s again.", s.Stock.Name)
	err = c.Transact(ctx, s, "uninstall", func(j *installation.Journal) error {
		if !s.Installed() && j.StockServed() {
			outcome = "podptr is not installed."
			return tidy(ctx, j, s)
		}
		if err := restoreStock(ctx, j, s); err != nil || refusal != nil {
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

// objections returns why the installation, if there is one, should not be removed by this command.
func objections(ctx context.Context, c *installation.Cluster, s *installation.State) error {
	if !s.Installed() {
		return nil
	}
	errs := []error{c.Guard(installation.RefuseGitOps(s.Objects(), fmt.Sprintf(
		"Instead, commit %d replicas for Deployment %s. Once those pods are ready, remove Deployment and ConfigMap %s in a later commit",
		stockReplicas(s), s.Stock.Name, s.Name)))}
	// A Corefile that only CoreDNS can read must not bar the way back.
	if p, err := c.Plan(ctx, s); err != nil {
		c.Logf("Warning: cannot tell whether ConfigMap %s has edits that would be lost: %v", s.Name, err)
	} else {
		errs = append(errs, c.Guard(c.RefuseEdits(p)))
	}
	return errors.Join(errs...)
}

// stockReplicas is how many stock needs to take over. If podptr was scaled up to meet the load, stock has to meet it too.
func stockReplicas(s *installation.State) int32 {
	return max(s.StockReplicas(), clusterdns.Replicas(s.Stock), clusterdns.Replicas(s.Deployment))
}

// tidy removes what a killed command, or a removal by hand, has left.
func tidy(ctx context.Context, j *installation.Journal, s *installation.State) error {
	if n := clusterdns.Replicas(s.Stock); n > 0 {
		if err := j.ScaleStock(ctx, n); err != nil { // for its annotations
			return err
		}
	}
	return j.Remove(ctx)
}

func restoreStock(ctx context.Context, j *installation.Journal, s *installation.State) error {
	source, err := j.ReadSource(ctx, s.Service, s.Stock)
	if err != nil {
		j.Logf("Warning: going by readiness alone: %v", err)
	}
	j.WarnOfCrowding(ctx, s.Stock, stockReplicas(s), s.Deployment)
	if err := j.ScaleStock(ctx, stockReplicas(s)); err != nil {
		return err
	}
	return j.AwaitStock(ctx, source.Corefile)
}
