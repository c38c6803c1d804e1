package install

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/user"
)

func TestCreateThatSucceedsButIsAnswered500(t *testing.T) {
	fromStock(t)
	var once atomic.Bool
	server := through(t, func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/deployments") || once.Swap(true) {
			api.ServeHTTP(w, r)
			return
		}
		api.ServeHTTP(httptest.NewRecorder(), r)
		w.Header().Set("Retry-After", "1") // which has client-go send it again
		w.WriteHeader(http.StatusInternalServerError)
	})
	lab.WithLookups(t, func() {
		failsWithoutTrace(t, "already exists", "install", "--image", image, server)
		wantServing(t, 2, stockImage)
	})
}

// fromCrashingPodptr gives a test an installation whose pods all crash on an edit by hand.
func fromCrashingPodptr(t *testing.T) {
	t.Helper()
	startRelease(t, "e4b64cc", strings.NewReplacer("  podptr\n", "  podptr { wait 10s }\n"))
}

// giveUp interrupts a command that cannot finish, once stock's first pod serves. A time-out takes the
// same path, but none suits both a quiet machine and a busy one.
func giveUp(t *testing.T) cue {
	return cue{"Scaling Deployment coredns", func(p *os.Process) error {
		return errors.Join(cluster.AwaitKubeDNS(t.Context()), p.Signal(os.Interrupt))
	}}
}

func TestUninstallWhilePodptrIsDown(t *testing.T) {
	keepsStock := func(t *testing.T, args ...string) string {
		t.Helper()
		out, err := podptr(t, giveUp(t), append([]string{"uninstall"}, args...)...)
		if err == nil || !strings.Contains(out, "Stopped short of scaling Deployment coredns back to 0") {
			t.Errorf("got %v, want a failure that leaves stock up", err)
		}
		if got := kubectl(t, "get", "deployment/coredns", "--output=jsonpath={.spec.replicas}"); got != "2" {
			t.Errorf("stock has %s replicas", got)
		}
		return out
	}
	t.Run("no port-forward", func(t *testing.T) {
		fromCrashingPodptr(t)
		server := through(t, func(w http.ResponseWriter, r *http.Request, api http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/portforward") {
				http.Error(w, "no route to the node", http.StatusBadGateway)
				return
			}
			api.ServeHTTP(w, r)
		})
		restoresDNS(t, func() {
			keepsStock(t, server)
			succeeds(t, "uninstall")
			wantServing(t, 2, stockImage)
		})
	})
	t.Run("one of two pods unschedulable", func(t *testing.T) {
		fromCrashingPodptr(t)
		kubectl(t, "patch", "deployment/coredns", `--patch={"spec": {"template": {"metadata": {"labels": {"alone": "yes"}}, "spec": {"affinity": {"podAntiAffinity": {
			"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"alone": "yes"}}}]}}}}}}`)
		restoresDNS(t, func() {
			keepsStock(t)
			wantProblem(t, "pod-not-ready", "cannot be scheduled")
		})
	})
}

// TestBreakGlass runs the commands of the manual.
func TestBreakGlass(t *testing.T) {
	fromCrashingPodptr(t)
	restoresDNS(t, func() {
		user.Run(t, user.Manual(t, "install.md", "Break glass")[0])
		wantServing(t, 2, stockImage)
	})
}
