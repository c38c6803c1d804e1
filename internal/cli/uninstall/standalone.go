package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
)

// removeStandalone deletes all that "install --standalone" made, unless something depends on it.
func removeStandalone(ctx context.Context, c *installation.Cluster, s *clusterdns.Objects) error {
	dns := c.Describe(ctx)
	if !clusterdns.Installed(s.Service) {
		return errors.Join(fmt.Errorf("the podptr at Service %s/%s comes from manifests, not from install; remove it with: %s",
			s.Service.Namespace, s.Service.Name, c.Kubectl("delete -k DIRECTORY")), dependents(ctx, dns))
	}
	if err := errors.Join(
		c.Guard(installation.RefuseGitOps(s.All(), "Instead, remove its manifests from the repository, once nothing depends on it")),
		c.Guard(dependents(ctx, dns)),
	); err != nil {
		return err
	}
	if err := c.Transact(ctx, s, "uninstall", func(j *installation.Journal) error { return j.Remove(ctx) }); err != nil {
		return err
	}
	if err := c.RemoveSupportingObjects(ctx); err != nil {
		return fmt.Errorf("%w\nRun uninstall again to finish", err)
	}
	c.Logf("The standalone podptr is removed.")
	return nil
}

// dependents returns a refusal if lookups would fail without the standalone, or if that cannot be told.
func dependents(ctx context.Context, dns *clusterdns.Describer) error {
	if err := dns.ListPods(ctx); err != nil || dns.Standalone == nil {
		return fmt.Errorf("cannot tell whether anything depends on podptr: %w", cmp.Or(err, errors.New("its pods cannot be listed")))
	}
	var errs []error
	if clients := dns.Pods.Clients; len(clients) > 0 {
		errs = append(errs, fmt.Errorf("%d pods name podptr in their dnsConfig, among them %s, and would have no DNS. "+
			"First take that setting away, and any admission policy that gives it, and replace the pods", len(clients), clients[0]))
	}
	var forwards []string
	for _, step := range advice.For(dns).Disconnect() {
		forwards = append(forwards, step.String())
	}
	if len(forwards) > 0 {
		return errors.Join(append(errs, errors.New("cluster DNS forwards to podptr, and those lookups would fail. "+strings.Join(forwards, "\n")))...)
	}
	if len(dns.Standalone.Ready()) == 0 { // it answers nobody now
		return errors.Join(errs...)
	}
	for _, addr := range dns.OnePerZone() {
		switch _, arrived, err := dns.Arrivals(ctx, addr); {
		case err != nil:
			return errors.Join(append(errs, fmt.Errorf("cannot tell whether cluster DNS still forwards to podptr: %w", err))...)
		case arrived > 0:
			return errors.Join(append(errs, fmt.Errorf("cluster DNS still forwards queries about %s to podptr. "+
				"If you have just taken that out of its Corefile, try again in two minutes", clusterdns.RangeOf(addr)))...)
		}
	}
	return errors.Join(errs...)
}
