package uninstall

import (
	"context"
	"fmt"

	"github.com/podptr/podptr/internal/cli/access"
	"github.com/podptr/podptr/internal/cli/installation"
)

// Run brings the stock Deployment back and removes the installation. If
// stock does not come to answer before ctx ends, podptr stays.
func Run(ctx context.Context, c *installation.Cluster) error {
	if err := access.CheckUser(ctx, c.Client, c.Namespace, installation.ToUninstall); err != nil {
		return err
	}
	s, err := c.Load(ctx)
	switch {
	case err != nil:
		return err
	case s.Stock == nil:
		return s.ErrStockGone()
	case !s.Installed():
		c.Logf("podptr is not installed.")
		if installation.Replicas(s.Stock) == 0 {
			c.Logf("Warning: Deployment %s has no replicas, so nothing serves cluster DNS.", s.Stock.Name)
		}
		return c.RemoveTrials(ctx)
	}
	// A Corefile that only CoreDNS can read must not bar the way back.
	stock, err := c.ReadSource(ctx, s.Service, s.Stock)
	if err != nil {
		c.Logf("Warning: going by readiness alone: %v", err)
	}

	// If podptr was scaled up to meet the load, stock has to meet it too.
	want := max(s.Record.StockReplicas, installation.Replicas(s.Stock))
	if s.Deployment != nil {
		want = max(want, installation.Replicas(s.Deployment))
	}
	err = c.Transact(ctx, func(j *installation.Journal) error {
		if err := j.ScaleStock(ctx, s, want); err != nil {
			return err
		}
		pods, err := c.AwaitRollout(ctx, s.Service, s.Stock.Name)
		if err != nil || stock.Corefile == nil {
			return err
		}
		return c.AwaitAnswers(ctx, s.Service, stock.Corefile, pods...)
	})
	if err != nil {
		return err
	}

	// Stock serves now, so from here the way is only forward.
	c.Logf("Deleting Deployment and ConfigMap %s", installation.Name)
	err = c.Remove(ctx)
	if err != nil {
		return fmt.Errorf("%w\nDeployment %s serves again; run uninstall again to finish", err, s.Stock.Name)
	}
	c.Logf("Cluster DNS runs Deployment %s again.", s.Stock.Name)
	return nil
}
