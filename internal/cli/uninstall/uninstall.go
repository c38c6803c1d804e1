package uninstall

import (
	"context"
	"fmt"

	"github.com/podptr/podptr/internal/cli/installation"
)

// Run brings the stock Deployment back and removes the installation. If
// stock does not come to answer before ctx ends, podptr stays.
func Run(ctx context.Context, c *installation.Cluster) error {
	s, err := c.Load(ctx, installation.ToUninstall)
	if err != nil {
		return err
	}
	if s.Stock == nil {
		return s.StockErr
	}
	outcome := fmt.Sprintf("Cluster DNS runs Deployment %s again.", s.Stock.Name)
	err = c.Transact(ctx, s, "uninstall", func(j *installation.Journal) error {
		if !s.Installed() && j.StockServed() {
			outcome = "podptr is not installed."
			return tidy(ctx, j, s)
		}
		if err := restoreStock(ctx, j, s); err != nil {
			return err
		}
		if s.Installed() {
			c.Logf("Deleting Deployment and ConfigMap %s", installation.Name)
		}
		if err := j.Remove(ctx); err != nil {
			return fmt.Errorf("%w\nDeployment %s serves again; run uninstall again to finish", err, s.Stock.Name)
		}
		return nil
	})
	if err == nil {
		c.Logf("%s", outcome)
	}
	return err
}

// tidy removes what a killed command, or a removal by hand, has left.
func tidy(ctx context.Context, j *installation.Journal, s *installation.State) error {
	if n := installation.Replicas(s.Stock); n > 0 {
		if err := j.ScaleStock(ctx, n); err != nil { // for its annotations
			return err
		}
	}
	return j.Remove(ctx)
}

func restoreStock(ctx context.Context, j *installation.Journal, s *installation.State) error {
	// A Corefile that only CoreDNS can read must not bar the way back.
	source, err := j.ReadSource(ctx, s.Service, s.Stock)
	if err != nil {
		j.Logf("Warning: going by readiness alone: %v", err)
	}
	// If podptr was scaled up to meet the load, stock has to meet it too.
	want := max(s.StockReplicas(), installation.Replicas(s.Stock), installation.Replicas(s.Deployment))
	j.WarnOfCrowding(ctx, s.Stock, want, s.Deployment)
	if err := j.ScaleStock(ctx, want); err != nil {
		return err
	}
	pods, err := j.AwaitRollout(ctx, s.Service, s.Stock.Name)
	if err != nil || source.Corefile == nil {
		return err
	}
	return j.AwaitAnswers(ctx, s.Service, source.Corefile, pods...)
}
