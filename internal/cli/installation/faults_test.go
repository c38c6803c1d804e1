package installation_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

// TestEveryFault breaks each write of each command in each way.
func TestEveryFault(t *testing.T) {
	errKilled := apierrors.NewUnauthorized("killed")
	commands := []struct {
		name, fixture string
		run           func(context.Context, *fakecluster.World) error
	}{
		{"install", "stock.yaml", func(ctx context.Context, w *fakecluster.World) error {
			return install.Run(ctx, w.Cluster, fakecluster.FirstImage)
		}},
		{"upgrade", "format-1.yaml", func(ctx context.Context, w *fakecluster.World) error {
			return install.Run(ctx, w.Cluster, fakecluster.SecondImage)
		}},
		{"uninstall", "format-1.yaml", func(ctx context.Context, w *fakecluster.World) error { return uninstall.Run(ctx, w.Cluster) }},
	}
	faults := map[string]func(write func() error, interrupt func()) error{
		"refused":     func(func() error, func()) error { return apierrors.NewBadRequest("a webhook says no") },
		"reply lost":  func(write func() error, _ func()) error { return errors.Join(write(), io.ErrUnexpectedEOF) },
		"interrupted": func(write func() error, interrupt func()) error { interrupt(); return write() },
		"killed":      func(func() error, func()) error { return errKilled }, // and every write after it
	}
	for _, command := range commands {
		var writes int
		var finished string
		prepare := func(w *fakecluster.World) { w.EditCorefile("coredns", "errors", "log") }
		fakecluster.Run(t, command.fixture, func(ctx context.Context, w *fakecluster.World) {
			prepare(w)
			w.OK(command.run(ctx, w))
			writes, finished = len(w.Writes), w.Dump()
		})
		for kind, fault := range faults {
			t.Run(command.name+"/"+kind, func(t *testing.T) {
				for n := 1; n <= writes; n++ {
					fakecluster.Run(t, command.fixture, func(ctx context.Context, w *fakecluster.World) {
						prepare(w)
						before, healthy := w.Dump(), w.Intercept
						faulty, interrupt := context.WithCancel(ctx)
						defer interrupt()
						w.Intercept = func(write func() error) error {
							if len(w.Writes) == n || len(w.Writes) > n && kind == "killed" {
								return fault(write, interrupt)
							}
							return write()
						}
						switch err := command.run(faulty, w); {
						case err == nil:
							w.WantDump(finished)
						case kind != "killed" && !strings.Contains(err.Error(), "run uninstall again"):
							w.WantDump(before)
						}
						w.Intercept = healthy
						w.OK(command.run(ctx, w))
						w.WantDump(finished)
					})
				}
			})
		}
	}
}
