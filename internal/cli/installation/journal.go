package installation

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/poll"
)

const (
	writeTimeout = 30 * time.Second

	// settleTime is how long a write must stand before a command relies on it. A reconciler that
	// watches the object has reverted it by then.
	settleTime = 5 * time.Second

	// undoTimeout is apart from the command's own, which has often just run out.
	undoTimeout = 2 * time.Minute
)

// A Journal makes changes, makes sure at every write and wait that nobody else has made any, and
// remembers its own so that they can be taken back.
type Journal struct {
	*Cluster
	lock *lock

	found         *clusterdns.Objects // before the first change
	foundCapacity capacity
	// meant has each object as it was found, or as the API server confirmed the latest write.
	meant         clusterdns.Objects
	lastWrite     time.Time
	wroteCorefile bool // into a ConfigMap that pods were using
	changes       []change
}

// Transact runs the steps of a command that was planned by s, while no other command can. It succeeds only
// if what they wrote has stood for a while, and a pod serves. Otherwise it undoes the changes, unless DNS would suffer.
func (c *Cluster) Transact(ctx context.Context, s *clusterdns.Objects, command string, steps func(*Journal) error) error {
	return c.withLock(ctx, s, command, func(l *lock) (err error) {
		j := &Journal{Cluster: c, lock: l, meant: *s}
		if j.found, err = j.look(ctx); err != nil { // s was read before the lock was taken
			return err
		}
		if j.foundCapacity, err = c.measure(ctx, j.found); err != nil {
			return err
		}
		cause := steps(j)

		ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), undoTimeout, errors.New("timed out"))
		defer cancel()
		if cause == nil {
			cause = j.confirm(ctx)
		}
		if cause == nil || len(j.changes) == 0 {
			return cause
		}
		return fmt.Errorf("%w\n%s", cause, j.undoAll(ctx))
	})
}

// OriginalServed reports whether a pod other than podptr's served DNS before the first change.
func (j *Journal) OriginalServed() bool { return j.foundCapacity.stock.serving > 0 }

// look reads the cluster. Its error is permanent if the lock is lost, or if an object is not as meant.
func (j *Journal) look(ctx context.Context) (*clusterdns.Objects, error) {
	now, err := j.read(ctx, j.meant.Service)
	if err != nil {
		return nil, err
	}
	if err := j.lock.check(ctx); err != nil {
		return nil, err
	}
	if err := changedSince(now, &j.meant); err != nil {
		return nil, poll.Permanent(err)
	}
	return now, nil
}

// await polls check, for as long as the cluster stays as it is meant to be.
func (j *Journal) await(ctx context.Context, check func(now *clusterdns.Objects) error) error {
	return await(ctx, func() error {
		now, err := j.look(ctx)
		if err != nil {
			return err
		}
		return check(now)
	})
}

// settle waits until the latest write has stood for settleTime.
func (j *Journal) settle(ctx context.Context) error {
	return j.await(ctx, func(*clusterdns.Objects) error {
		if time.Since(j.lastWrite) < settleTime {
			return errors.New("waiting to see whether anything reverts the change")
		}
		return nil
	})
}

// confirm is the last look before a command reports success.
func (j *Journal) confirm(ctx context.Context) error {
	if err := j.settle(ctx); err != nil {
		return err
	}
	return j.await(ctx, func(now *clusterdns.Objects) error {
		have, err := j.measure(ctx, now)
		if removed := now.Standalone() && !now.Installed(); err == nil && have.serving() == 0 && !removed {
			return poll.Permanent(fmt.Errorf("no pod serves behind Service %s; %q says why", now.Service.Name, j.Command("status")))
		}
		return err
	})
}

// write runs do right after a look, and again if an object has got a new version in between, as by a change
// of its status. It runs to the end even if ctx is cancelled meanwhile, since the server might otherwise
// carry out a request after its undoing.
func (j *Journal) write(ctx context.Context, do func(ctx context.Context, now *clusterdns.Objects) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := await(ctx, func() error { return j.lock.renew(ctx) }); err != nil {
		return err
	}
	return retry.OnError(retry.DefaultBackoff, apierrors.IsConflict, func() error {
		var now *clusterdns.Objects
		if err := j.await(ctx, func(latest *clusterdns.Objects) error { now = latest; return nil }); err != nil {
			return err
		}
		return do(ctx, now)
	})
}

// apply notes a change, so that it is undone after a failure, and makes it.
func (j *Journal) apply(ctx context.Context, ch change) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	j.Logf("%s", ch.doing)
	j.changes = append(j.changes, ch)
	return ch.do(ctx)
}
