package installation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/poll"
)

const (
	pollInterval = 500 * time.Millisecond
	writeTimeout = 30 * time.Second

	// undoTimeout is apart from the command's own, which has often just run out.
	undoTimeout = 2 * time.Minute
)

// A change is one write to the cluster.
type change struct {
	doing, undoing string
	do             func(context.Context) error
	undo           func(context.Context) error // must work whether or not do took effect, and when repeated
}

// A Journal remembers changes so that they can be taken back.
type Journal struct {
	*Cluster
	changes []change
}

// write runs do to its end even if ctx is cancelled meanwhile, since the server
// might otherwise carry out a request after its undoing.
func write(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return do(ctx)
}

func (j *Journal) apply(ctx context.Context, ch change) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	j.Logf("%s", ch.doing)
	err := write(ctx, ch.do)
	// Unless the server refused it, even a failed write may have taken effect.
	if !refused(err) && !errors.Is(err, errChangedMeanwhile) {
		j.changes = append(j.changes, ch)
	}
	return err
}

// refused reports whether the API server turned a request down, and would again.
func refused(err error) bool {
	reply, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	code := reply.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusTooManyRequests
}

// Transact runs steps, and if they fail undoes their changes, last first. It
// stops at a change that cannot be undone: the earlier ones may be all that serves DNS.
func (c *Cluster) Transact(ctx context.Context, steps func(*Journal) error) error {
	j := &Journal{Cluster: c}
	cause := steps(j)
	if cause == nil || len(j.changes) == 0 {
		return cause
	}
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), undoTimeout, errors.New("timed out"))
	defer cancel()
	for _, ch := range slices.Backward(j.changes) {
		c.Logf("Undoing: %s", ch.undoing)
		if err := await(ctx, func() error { return ch.undo(ctx) }); err != nil {
			return fmt.Errorf("%w\nUndoing stopped at %s: %w\nRun install or uninstall again to finish", cause, ch.undoing, err)
		}
	}
	return fmt.Errorf("%w\nThe cluster is as it was before", cause)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// await polls check until it passes, or until the API server refuses one of its requests for good.
func await(ctx context.Context, check func() error) error {
	return poll.Until(ctx, pollInterval, func(context.Context) error {
		err := check()
		if refused(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return poll.Permanent(err)
		}
		return err
	})
}
