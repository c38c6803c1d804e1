package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/podptr/podptr/internal/cli/advice"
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
	case s.Original == nil:
		return s.OriginalErr
	case !s.Installed() && clusterdns.Replicas(s.Original) > 0:
		if dns := c.Describe(ctx); dns.Cluster.HasPodptr() && !dns.Cluster.Installed() {
			return fmt.Errorf("cluster DNS has podptr built in, and not from install. To remove it, take out its stanza %s, and only then go back to the earlier image; see %s",
				advice.For(dns).InCorefile(dns.Cluster), advice.HelmSteps)
		}
	}
	// A cluster without DNS gets its own back in any case. Only the deletion is refused then.
	refusal := objections(ctx, c, s)
	if refusal != nil {
		if serves, err := c.Serves(ctx, s); err != nil || serves {
			return cmp.Or(err, refusal)
		}
	}
	outcome := fmt.Sprintf("Cluster DNS runs Deployment %s again.", s.Original.Name)
	err = c.Transact(ctx, s, "uninstall", func(j *installation.Journal) error {
		if !s.Installed() && j.OriginalServed() {
			outcome = "podptr is not installed."
			return tidy(ctx, j, s)
		}
		if err := restoreOriginal(ctx, j, s); err != nil || refusal != nil {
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
func objections(ctx context.Context, c *installation.Cluster, s *clusterdns.Objects) error {
	if !s.Installed() {
		return nil
	}
	errs := []error{c.Guard(installation.RefuseGitOps(s.All(), fmt.Sprintf(
		"Instead, commit %d replicas for Deployment %s. Once those pods are ready, remove Deployment and ConfigMap %s in a later commit",
		originalReplicas(s), s.Original.Name, s.Name)))}
	// A Corefile that only CoreDNS can read must not bar the way back.
	if p, err := c.Plan(ctx, s); err != nil {
		c.Logf("Warning: cannot tell whether ConfigMap %s has edits that would be lost: %v", s.Name, err)
	} else {
		errs = append(errs, c.Guard(c.RefuseEdits(p)))
	}
	return errors.Join(errs...)
}

// originalReplicas is how many stock needs to take over. If podptr was scaled up to meet the load, stock has to meet it too.
func originalReplicas(s *clusterdns.Objects) int32 {
	return max(s.OriginalReplicas(), clusterdns.Replicas(s.Original), clusterdns.Replicas(s.Deployment))
}

// tidy removes what a killed command, or a removal by hand, has left.
func tidy(ctx context.Context, j *installation.Journal, s *clusterdns.Objects) error {
	if n := clusterdns.Replicas(s.Original); n > 0 {
		if err := j.ScaleOriginal(ctx, n); err != nil { // for its annotations
			return err
		}
	}
	return j.Remove(ctx)
}

func restoreOriginal(ctx context.Context, j *installation.Journal, s *clusterdns.Objects) error {
	source, err := j.ReadSource(ctx, s.Service, s.Original)
	if err != nil {
		j.Logf("Warning: going by readiness alone: %v", err)
	}
	j.WarnOfCrowding(ctx, s.Original, originalReplicas(s), s.Deployment)
	if err := j.ScaleOriginal(ctx, originalReplicas(s)); err != nil {
		return err
	}
	return j.AwaitOriginal(ctx, source.Corefile)
}
