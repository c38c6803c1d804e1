package txn

import (
	"context"
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
)

// This file makes and removes the objects of [deploy.Plan.EditWarning]. DNS does not depend on them, so a failure is only a warning.

// WarnAtEdits creates the objects, or brings them up to date.
func (j *Journal) WarnAtEdits(ctx context.Context, objects []deploy.Object) {
	for _, s := range supportingOf(j.Dynamic, objects) {
		have, err := s.get(ctx)
		switch {
		case err != nil:
		case have == nil:
			err = j.apply(ctx, j.creating(s))
		case clusterdns.MadeByInstall(have):
			err = j.update(ctx, s, have)
		default:
			err = fmt.Errorf("%s was not made by kubectl podptr", s)
		}
		if err != nil {
			j.logf("Warning: kubectl will not say that edits to the original ConfigMap and Deployment no longer reach cluster DNS: %v", err)
			return
		}
	}
}

// removeEditWarning deletes the objects, if install has made them.
func (j *Journal) removeEditWarning(ctx context.Context) {
	for _, s := range supportingOf(j.Dynamic, deploy.EditWarningNames(j.namespace)) {
		if err := s.remove(ctx); err != nil {
			j.logf("Warning: %s stays, if there is one. It only warns, and denies nothing: %v", s, err)
		}
	}
}
