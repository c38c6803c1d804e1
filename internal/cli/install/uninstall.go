package install

import (
	"context"
	"fmt"
)

// Uninstall brings the stock Deployment back and removes the installation. If
// stock does not come to answer before ctx ends, podptr stays.
func (c *Cluster) Uninstall(ctx context.Context) error {
	if err := c.checkUser(ctx, toUninstall); err != nil {
		return err
	}
	s, err := c.load(ctx)
	switch {
	case err != nil:
		return err
	case s.stock == nil:
		return s.errStockGone()
	case !s.installed():
		c.logf("podptr is not installed.")
		if replicas(s.stock) == 0 {
			c.logf("Warning: Deployment %s has no replicas, so nothing serves cluster DNS.", s.stock.Name)
		}
		return c.removeTrials(ctx)
	}
	// A Corefile that only CoreDNS can read must not bar the way back.
	stock, err := c.readSource(ctx, s.service, s.stock)
	if err != nil {
		c.logf("Warning: going by readiness alone: %v", err)
	}

	// If podptr was scaled up to meet the load, stock has to meet it too.
	want := max(s.record.stockReplicas, replicas(s.stock))
	if s.deployment != nil {
		want = max(want, replicas(s.deployment))
	}
	err = c.transact(ctx, func(j *journal) error {
		if err := j.scaleStock(ctx, s, want); err != nil {
			return err
		}
		pods, err := c.awaitRollout(ctx, s.service, s.stock.Name)
		if err != nil || stock.corefile == nil {
			return err
		}
		return c.awaitAnswers(ctx, s.service, stock.corefile, pods...)
	})
	if err != nil {
		return err
	}

	// Stock serves now, so from here the way is only forward.
	c.logf("Deleting Deployment and ConfigMap %s", name)
	err = write(ctx, func(ctx context.Context) error {
		if err := remove(ctx, c.deployments()); err != nil {
			return err
		}
		if err := c.removeTrials(ctx); err != nil {
			return err
		}
		return remove(ctx, c.configMaps())
	})
	if err != nil {
		return fmt.Errorf("%w\nDeployment %s serves again; run uninstall again to finish", err, s.stock.Name)
	}
	c.logf("Cluster DNS runs Deployment %s again.", s.stock.Name)
	return nil
}
