package configure

import (
	"cmp"
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/health"
)

// Run makes the edits live. Even if the Corefile has them already, it sees to it that the pods do.
func Run(ctx context.Context, c *dnscmd.Env, edits corefile.Edits) error {
	snapshot, err := c.Load(ctx, clusterdns.Scope{})
	if err != nil {
		return err
	}
	s := snapshot.Subject().Value()
	if !snapshot.Subject().Absent() {
		if err := c.MayConfigure(ctx, s); err != nil {
			return err
		}
	}
	if err := c.Guard(snapshot, deploy.RefuseConfigure(snapshot, edits)); err != nil {
		return err
	}
	target, err := show(ctx, c, s, edits)
	if err == nil {
		err = c.Transact(ctx, s.Objects.Value(), "configure", func(j *txn.Journal) error { return j.Deploy(ctx, target) })
	}
	if err == nil {
		c.Logf("Every pod of %s runs these options.", target.Deployment.Name)
	}
	return err
}

// DryRun only shows what Run would change.
func DryRun(ctx context.Context, c *dnscmd.Env, edits corefile.Edits) error {
	snapshot, err := c.Load(ctx, clusterdns.Scope{})
	if err != nil {
		return err
	}
	refusals := deploy.RefuseConfigure(snapshot, edits)
	if !deploy.Forceable(refusals) {
		return c.Guard(snapshot, refusals)
	}
	c.Foretell(snapshot, "configure", refusals)
	_, err = show(ctx, c, snapshot.Subject().Value(), edits)
	return err
}

// show prints what the edits change, and returns the installation with them.
func show(ctx context.Context, c *dnscmd.Env, s *clusterdns.Server, edits corefile.Edits) (*deploy.Target, error) {
	live, objects := s.OwnSource, s.Objects.Value()
	edited, err := live.Corefile.Edit(edits)
	if err != nil {
		return nil, err
	}
	diff := deploy.Diff(live.Key+" in "+objects.Name, live.Corefile.String(), live.Key+" as configured", edited.String())
	c.Logf("%s", cmp.Or(strings.TrimSuffix(diff, "\n"), "That changes nothing in the Corefile."))
	missing, err := clusterdns.MissingObjects(ctx, c.Client, edited)
	c.Warn(health.MissingObjects(missing))
	if apierrors.IsForbidden(err) {
		c.Logf("Warning: a misspelt name in an option would go unseen: %v", err)
	} else if err != nil {
		return nil, err
	}
	return deploy.WithCorefile(objects, live, edited), nil
}
