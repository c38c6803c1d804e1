package poll

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestUntil(t *testing.T) {
	for name, tc := range map[string]struct {
		third func(context.Context) error // the first two tries fail
		want  string
	}{
		"passes":    {func(context.Context) error { return nil }, "<nil>"},
		"permanent": {func(context.Context) error { return Permanent(errors.New("no image")) }, "no image"},
		"cut short": {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, "too late: try 2"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errors.New("too late"))
				defer cancel()
				tries := 0
				err := Until(ctx, time.Second, func(ctx context.Context) error {
					if tries++; tries < 3 {
						return fmt.Errorf("try %d", tries)
					}
					return tc.third(ctx)
				})
				if got := fmt.Sprint(err); got != tc.want || tries != 3 {
					t.Errorf("got %q after %d tries, want %q after 3", got, tries, tc.want)
				}
			})
		})
	}
}
