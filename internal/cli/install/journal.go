package install

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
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

// A journal remembers changes so that they can be taken back.
type journal struct {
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

func (j *journal) apply(ctx context.Context, ch change) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	j.logf("%s", ch.doing)
	err := write(ctx, ch.do)
	// Unless the server refused it, even a failed write may have taken effect.
	if !refused(err) && !errors.Is(err, errChangedMeanwhile) {
		j.changes = append(j.changes, ch)
	}
	return err
}

// refused reports whether the API server turned a request down, and would again.
func refused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusTooManyRequests
}

// transact runs steps, and if they fail undoes their changes, last first. It
// stops at a change that cannot be undone: the earlier ones may be all that serves DNS.
func (c *Cluster) transact(ctx context.Context, steps func(*journal) error) error {
	j := &journal{Cluster: c}
	cause := steps(j)
	if cause == nil || len(j.changes) == 0 {
		return cause
	}
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), undoTimeout, errors.New("timed out"))
	defer cancel()
	for _, ch := range slices.Backward(j.changes) {
		c.logf("Undoing: %s", ch.undoing)
		if err := poll(ctx, func() error { return ch.undo(ctx) }); err != nil {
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
