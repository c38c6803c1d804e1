package txn_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/configure"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

// replicas is how many the fixtures have.
const replicas = 3

type command func(context.Context, *dnscmd.Env) error

func installing(image string) command {
	return func(ctx context.Context, c *dnscmd.Env) error {
		return install.Run(ctx, c, install.Options{Image: image})
	}
}

func configuring(ctx context.Context, c *dnscmd.Env) error {
	edits, err := corefile.ParseEdits([]string{"wait 2s"}, nil)
	if err != nil {
		return err
	}
	return configure.Run(ctx, c, edits)
}

// A situation is a command, and the day on which it is run.
type situation struct {
	name, fixture string
	run           command
	arrange       func(*fakecluster.World)
	// hindrance, if set, keeps the command from succeeding even without a fault.
	hindrance func(*fakecluster.World)
}

var situations = func() []situation {
	well := func(*fakecluster.World) {}
	image := func(deployment, image string) func(*fakecluster.World) {
		return func(w *fakecluster.World) { w.SetImage(deployment, image) }
	}
	pending := func(pod string) func(*fakecluster.World) { return func(w *fakecluster.World) { w.KeepPending(pod) } }
	stockDown, podptrDown := image("coredns", fakecluster.CrashingImage), image(clusterdns.Name, fakecluster.CrashingImage)
	podptrDeaf := image(clusterdns.Name, fakecluster.DeafImage)
	deleted := func(w *fakecluster.World) { w.Delete("deployments/coredns-podptr", "configmaps/coredns-podptr") }
	noPortForward := func(w *fakecluster.World) { w.NoPortForward = true }
	first, second := installing(fakecluster.FirstImage), installing(fakecluster.SecondImage)
	return []situation{
		{"install", "stock.yaml", first, well, nil},
		{"install, stock down", "stock.yaml", first, stockDown, nil},
		{"install, a pod pending", "stock.yaml", first, well, pending("coredns-podptr-2")},
		{"install, stock down and a pod pending", "stock.yaml", first, stockDown, pending("coredns-podptr-2")},
		{"upgrade", "format-1.yaml", second, well, nil},
		{"upgrade, podptr down", "format-1.yaml", second, podptrDown, nil},
		{"upgrade, podptr deaf and a pod pending", "format-1.yaml", second, podptrDeaf, pending("coredns-podptr-2")},
		{"configure", "format-1.yaml", configuring, well, nil},
		{"uninstall", "format-1.yaml", uninstall.Run, well, nil},
		{"uninstall, podptr down", "format-1.yaml", uninstall.Run, podptrDown, nil},
		{"uninstall, podptr deleted", "format-1.yaml", uninstall.Run, deleted, nil},
		{"uninstall, no port-forward", "format-1.yaml", uninstall.Run, well, noPortForward},
		{"uninstall, podptr down and no port-forward", "format-1.yaml", uninstall.Run, podptrDown, noPortForward},
		{"uninstall, podptr down and a pod pending", "format-1.yaml", uninstall.Run, podptrDown, pending("coredns-2")},
		{"uninstall, podptr deaf and a pod pending", "format-1.yaml", uninstall.Run, podptrDeaf, pending("coredns-2")},
	}
}()

func (s situation) in(t *testing.T, test func(*fakecluster.World)) {
	t.Helper()
	fakecluster.Run(t, s.fixture, func(_ context.Context, w *fakecluster.World) {
		w.EditCorefile("coredns", "errors", "log") // so that an upgrade writes the ConfigMap too
		s.arrange(w)
		if s.hindrance != nil {
			s.hindrance(w)
		}
		w.History = []int{w.Serving()}
		test(w)
	})
}

// runAndJudge holds one run to the rules of every command, and returns its error.
func (s situation) runAndJudge(ctx context.Context, w *fakecluster.World) error {
	w.T.Helper()
	before := w.Dump()
	err := s.run(ctx, w.Env)
	most := 0
	for _, serving := range w.History {
		if most = max(most, min(serving, replicas)); serving < most {
			w.T.Fatalf("it took DNS away; the pods that served were %v in:\n%s%v", w.History, &w.Output, err)
		}
	}
	switch {
	case err == nil && w.Serving() == 0:
		w.T.Fatalf("it succeeded while nothing serves:\n%s", &w.Output)
	case err != nil && strings.Contains(err.Error(), "as it was before"):
		w.WantDump(before)
	}
	return err
}

var faults = map[string]func(write func() error, interrupt func()) error{
	"refused":    func(func() error, func()) error { return apierrors.NewBadRequest("a webhook says no") },
	"reply lost": func(write func() error, _ func()) error { return errors.Join(write(), io.ErrUnexpectedEOF) },
	"500, and 409 on the retry": func(write func() error, _ func()) error {
		return cmp.Or(write(), error(apierrors.NewConflict(schema.GroupResource{}, "", errors.New("it is there already"))))
	},
	"interrupted": func(write func() error, interrupt func()) error { interrupt(); return write() },
	"killed":      func(func() error, func()) error { return apierrors.NewUnauthorized("killed") }, // and every write after it
}

// TestEveryFault breaks each write of each command in each way, on good days and bad.
func TestEveryFault(t *testing.T) {
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var writes []string
			var finished string
			s.in(t, func(w *fakecluster.World) {
				if err := s.runAndJudge(w.Context(), w); (err == nil) != (s.hindrance == nil) {
					w.T.Fatalf("without a fault, got error %v after:\n%s", err, &w.Output)
				}
				writes, finished = w.Writes, w.Dump()
			})
			for kind := range faults {
				for n := range writes {
					// A command that waits renews its lock over and over, and one renewal is like the next.
					if n < 2 || n == len(writes)-1 || slices.ContainsFunc(writes[n-2:n+2], func(w string) bool { return w != "lock" }) {
						t.Run(fmt.Sprint(kind, " at ", n, " ", writes[n]), func(t *testing.T) { s.testFault(t, kind, n, finished) })
					}
				}
			}
		})
	}
}

func (s situation) testFault(t *testing.T, kind string, n int, finished string) {
	s.in(t, func(w *fakecluster.World) {
		before, healthy := w.Dump(), w.Intercept
		ctx, interrupt := context.WithCancel(w.Context())
		defer interrupt()
		w.Intercept = func(write func() error) error {
			if at := len(w.Writes) - 1; at == n || at > n && kind == "killed" {
				return faults[kind](write, interrupt)
			}
			return write()
		}
		err := s.runAndJudge(ctx, w)
		if lock := w.Deployment("coredns").Labels[fakecluster.LockLabel]; lock != "" && kind != "killed" {
			w.T.Fatalf("it left the lock %s", lock)
		}
		if s.hindrance != nil {
			return
		}
		// Where DNS was whole, one fault is no excuse for stopping half-way.
		switch {
		case kind == "killed":
		case err == nil:
			w.WantDump(finished)
		case w.History[0] == replicas && !strings.Contains(err.Error(), "DNS does not need those objects"):
			w.WantDump(before)
		}
		w.Intercept = healthy
		w.OK(s.runAndJudge(w.Context(), w))
		w.WantDump(finished)
	})
}
