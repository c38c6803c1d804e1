package cmdutil

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// InterruptContext lets a command clean up when it is told to stop. The context ends after timeout or at
// the first signal, with a cause that says which. A second signal ends the process.
func InterruptContext(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not stop the work half-way
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	return ctx, func() { cancel(); stop() }
}
