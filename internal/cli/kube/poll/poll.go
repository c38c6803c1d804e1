// Package poll repeats a check until it passes. Unlike apimachinery's wait package, it
// reports why the check was still failing when time ran out.
package poll

import (
	"context"
	"errors"
	"fmt"
	"time"
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that waiting will not cure, so that [Until] returns it at once.
func Permanent(err error) error { return permanentError{err} }

// IsPermanent reports whether err was marked by [Permanent].
func IsPermanent(err error) bool { return errors.As(err, new(permanentError)) }

// Until calls check every interval until it returns nil or a permanent error. If ctx
// ends first, the error has ctx's cause and the last error of check.
func Until(ctx context.Context, interval time.Duration, check func(context.Context) error) error {
	var last error
	for {
		err := check(ctx)
		if err == nil || IsPermanent(err) {
			return err
		}
		if last == nil || !ended(ctx) { // a check that was cut short says nothing new
			last = err
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		}
	}
}

// ended also reads the clock, since a connection can meet the deadline just before ctx notices it.
func ended(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}
