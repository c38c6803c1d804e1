package txn

import (
	"context"
	"fmt"
	"slices"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// A change is one step of a command that writes to the cluster.
type change struct {
	doing, undoing string
	do, undo       func(context.Context) error

	// inEffect tells from the cluster whether there is anything to undo. Replies cannot tell: a write
	// may be carried out and answered with a 500, and its retry with a 409. Its error is permanent if
	// somebody else has changed the same objects, since that is not ours to undo.
	inEffect func(ctx context.Context, now *clusterdns.Objects) (bool, error)
	// mustStay, if set, says why DNS is better off with the change, or returns "".
	mustStay func(capacity) string
	// afterUndo, if set, waits for the pods that the undo brings back, also where somebody else has done the undoing.
	afterUndo func(context.Context) error
}

// undoAll undoes the changes, last first, and tells the user where that leaves the cluster. It stops
// at a change that must stay or cannot be undone, since the earlier ones may be all that serves DNS.
func (j *Journal) undoAll(ctx context.Context) string {
	const advice = "\n  Fix: Correct the error above. Then run the command again, or run install or uninstall, to finish."
	for _, ch := range slices.Backward(j.changes) {
		if err := j.undo(ctx, ch); err != nil {
			return fmt.Sprintf("Rollback stopped before %s: %v%s", ch.undoing, err, advice)
		}
		if ch.afterUndo == nil {
			continue
		}
		if err := ch.afterUndo(ctx); err != nil {
			return fmt.Sprintf("Rollback stopped after %s: %v%s", ch.undoing, err, advice)
		}
	}
	now, err := j.read(ctx, j.found.Service)
	if err == nil {
		err = differsFrom(now, j.found)
	}
	switch {
	case err != nil:
		return "This command's own changes are rolled back, but " + err.Error()
	case j.wroteCorefile:
		return "The cluster is as it was before. A pod that had already reloaded the changed Corefile goes back within two minutes"
	}
	return "The cluster is as it was before"
}

func (j *Journal) undo(ctx context.Context, ch change) error {
	begun := false
	return await(ctx, func() error {
		now, err := j.read(ctx, j.found.Service)
		if err != nil {
			return err
		}
		j.meant = *now // whatever has ended the command must not also end its undo
		if inEffect, err := ch.inEffect(ctx, now); err != nil || !inEffect {
			return err
		}
		if !begun && ch.mustStay != nil {
			have, err := j.measure(ctx, now)
			if err != nil {
				return err
			}
			if reason := ch.mustStay(have); reason != "" {
				return poll.Permanent(fmt.Errorf("%s. Pods that serve DNS now: %s", reason, have))
			}
		}
		if !begun {
			j.logf("Rolling back: %s", ch.undoing)
			begun = true
		}
		return ch.undo(ctx)
	})
}

// supports is the mustStay of a change whose undo could take pods away from one side.
func (j *Journal) supports(s side) func(capacity) string {
	return func(now capacity) string {
		if now.needs(s, j.foundCapacity) {
			return "that step could reduce DNS capacity"
		}
		return ""
	}
}
