package configure

import (
	"cmp"
	"context"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Run makes the edits live. Even if the Corefile has them already, it sees to it that the pods do.
func Run(ctx context.Context, c *dnscmd.Env, edits corefile.Edits) error {
	dns := c.Describe(ctx)
	s := dns.Subject()
	if err := c.MayConfigure(ctx, s); err != nil {
		return err
	}
	if err := c.Guard(remedy.For(dns).RefuseConfigure(s, edits)); err != nil {
		return err
	}
	target, err := show(ctx, c, dns, edits)
	if err == nil {
		err = c.Transact(ctx, s.Objects, "configure", func(j *txn.Journal) error { return j.Deploy(ctx, target) })
	}
	if err == nil {
		c.Logf("Every pod of %s runs these options.", s.Objects.Name)
	}
	return err
}

// DryRun only shows what Run would change.
func DryRun(ctx context.Context, c *dnscmd.Env, edits corefile.Edits) error {
	dns := c.Describe(ctx)
	if refusals := remedy.For(dns).RefuseConfigure(dns.Subject(), edits); !remedy.Forceable(refusals) {
		return c.Guard(refusals)
	}
	_, err := show(ctx, c, dns, edits)
	return err
}

// show prints what the edits change, and returns the installation with them.
func show(ctx context.Context, c *dnscmd.Env, dns *clusterdns.Describer, edits corefile.Edits) (*deploy.Target, error) {
	s := dns.Subject()
	live := s.OwnSource
	edited, err := live.Corefile.Edit(edits)
	if err != nil {
		return nil, err
	}
	diff := deploy.Diff(live.Key+" in "+s.Objects.Name, live.Corefile.String(), live.Key+" as configured", edited.String())
	c.Logf("%s", cmp.Or(strings.TrimSuffix(diff, "\n"), "That changes nothing in the Corefile."))
	c.Warn(remedy.MissingObjects(dns.MissingObjects(ctx, edited)))
	return deploy.WithCorefile(s.Objects, live, edited), nil
}
