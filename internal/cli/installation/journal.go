package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	writeTimeout = 30 * time.Second

	// undoTimeout is apart from the command's own, which has often just run out.
	undoTimeout = 2 * time.Minute
)

var errChangedMeanwhile = errors.New("someone else has just changed cluster DNS; run the command again")

// A change is one write to the cluster.
type change struct {
	doing, undoing string
	do, undo       func(context.Context) error

	// inEffect reads from the cluster whether there is anything to undo. Replies cannot tell: a write
	// may be carried out and answered with a 500, and its retry with a 409.
	inEffect func(context.Context) (bool, error)
	// supports is the Deployment whose pods the undo could take away, if any.
	supports side
	// afterUndo, if set, waits for the pods that the undo brings back.
	afterUndo func(context.Context) error
}

// A Journal makes changes, and remembers them so that they can be taken back.
type Journal struct {
	*Cluster
	state   *State
	lock    *lock
	found   capacity // before the first change
	changes []change
	final   bool // past the point of no return
}

// Transact runs the steps of a command that was planned by s, while no other command can. It succeeds
// only if a pod serves DNS in the end. Otherwise it undoes the changes, unless DNS would suffer.
func (c *Cluster) Transact(ctx context.Context, s *State, command string, steps func(*Journal) error) error {
	return c.withLock(ctx, cmp.Or(s.Stock, s.Deployment).Name, command, func(l *lock) error {
		latest, err := c.read(ctx, s.Service)
		if err != nil {
			return err
		}
		if !latest.sameAs(s) {
			return errChangedMeanwhile
		}
		j := &Journal{Cluster: c, state: latest, lock: l}
		if j.found, err = c.measure(ctx, s); err != nil {
			return err
		}
		cause := steps(j)

		ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), undoTimeout, errors.New("timed out"))
		defer cancel()
		if cause == nil {
			cause = c.requireDNS(ctx, s)
		}
		if cause == nil || j.final || len(j.changes) == 0 {
			return cause
		}
		return fmt.Errorf("%w\n%s", cause, j.undoAll(ctx))
	})
}

// StockServed reports whether a pod other than podptr's served DNS before the first change.
func (j *Journal) StockServed() bool { return j.found.stock.serving > 0 }

// write runs do if the command still has its lock. It does so to the end even if ctx is cancelled
// meanwhile, since the server might otherwise carry out a request after its undoing.
func (j *Journal) write(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := await(ctx, func() error { return j.lock.renew(ctx) }); err != nil {
		return err
	}
	return do(ctx)
}

func (j *Journal) apply(ctx context.Context, ch change) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	j.Logf("%s", ch.doing)
	j.changes = append(j.changes, ch)
	return j.write(ctx, ch.do)
}

// undoAll undoes the changes, last first, and tells the user where that leaves the cluster. It stops
// at a change that must stay or cannot be undone, since the earlier ones may be all that serves DNS.
func (j *Journal) undoAll(ctx context.Context) string {
	for _, ch := range slices.Backward(j.changes) {
		if err := j.undo(ctx, ch); err != nil {
			return fmt.Sprintf("Stopped short of %s: %v\nMend the cause, then run the command again, or install or uninstall, to finish", ch.undoing, err)
		}
	}
	return "The cluster is as it was before"
}

func (j *Journal) undo(ctx context.Context, ch change) error {
	begun := false
	err := await(ctx, func() error {
		if inEffect, err := ch.inEffect(ctx); err != nil || !inEffect {
			return err
		}
		if !begun {
			if err := j.checkDispensable(ctx, ch.supports); err != nil {
				return err
			}
			j.Logf("Undoing: %s", ch.undoing)
			begun = true
		}
		return j.write(ctx, ch.undo)
	})
	if err != nil || !begun || ch.afterUndo == nil {
		return err
	}
	return ch.afterUndo(ctx)
}
