package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/poll"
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
	site
	lock *lock

	found         *clusterdns.Objects // before the first change
	foundCapacity capacity
	// meant has each object as it was found, or as the API server confirmed the latest write.
	meant         clusterdns.Objects
	lastWrite     time.Time
	wroteCorefile bool // into a ConfigMap that pods were using
	changes       []change
	removing      bool // the command is to leave nothing of the installation
}

// Transact runs the steps of a command that was planned by s, while no other command can. It succeeds only
// if what they wrote has stood for a while, and a pod serves. Otherwise it rolls back the changes, unless DNS would suffer.
//
// A standalone that has no Service gets one, which is removed again after a failure. logf gets each step and warning.
func Transact(ctx context.Context, cluster kube.Cluster, logf func(string, ...any), s *clusterdns.Objects, command string, steps func(*Journal) error) error {
	c := site{cluster, s.Namespace, logf}
	return c.withLock(ctx, s, command, func(l *lock) error {
		planned := *s
		planned.Service = cmp.Or(s.Service, l.service)
		j := &Journal{site: c, lock: l, found: &planned, meant: planned}
		err := j.begin(ctx)
		if err == nil {
			err = steps(j)
		}
		if err == nil {
			err = j.confirm(ctx)
		}
		switch {
		case err != nil:
			return j.rollBack(ctx, err)
		case s.Standalone() && j.removing:
			return j.sweep(ctx)
		}
		return nil
	})
}

// rollBack undoes what a command has done before it failed with err, and adds the outcome to that.
func (j *Journal) rollBack(ctx context.Context, err error) error {
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), undoTimeout, errors.New("timed out"))
	defer cancel()
	if len(j.changes) > 0 {
		err = fmt.Errorf("%w\n  %s", err, j.undoAll(ctx))
	}
	if j.lock.created {
		err = errors.Join(err, j.sweep(ctx))
	}
	return err
}

// begin reads the cluster again, since the plan was made before the lock was taken.
func (j *Journal) begin(ctx context.Context) error {
	found, err := j.look(ctx)
	if err == nil {
		j.found = found
		j.foundCapacity, err = j.measure(ctx, found)
	}
	return err
}

// OriginalServed reports whether a pod other than podptr's served DNS before the first change.
func (j *Journal) OriginalServed() bool { return j.foundCapacity.original.serving > 0 }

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
			return poll.Permanent(fmt.Errorf("no pod serves behind Service %s; the status command says why", now.Service.Name))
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
	j.logf("%s", ch.doing)
	j.changes = append(j.changes, ch)
	return ch.do(ctx)
}
