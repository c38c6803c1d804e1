package install

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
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

func TestUninstallWhilePodptrIsDown(t *testing.T) {
	// keepsStock interrupts an uninstall that cannot finish, once stock's first pod serves. A time-out takes the
	// same path, but none suits both a quiet machine and a busy one.
	keepsStock := func(t *testing.T, args ...string) {
		t.Helper()
		user.Command{
			Args:  user.PodptrArgs(append([]string{"uninstall"}, args...)...),
			After: "Scaling Deployment coredns",
			Do:    func(p *os.Process, _ string) { rig.Check(t, cluster.AwaitKubeDNS(t.Context()), p.Signal(os.Interrupt)) },
		}.Run(t).WantFailure("Rollback stopped before scaling Deployment coredns back to 0")
		if got := user.Kubectl(t, inSystem, "get", "deployment/coredns", "--output=jsonpath={.spec.replicas}"); got != "2" {
			t.Errorf("stock has %s replicas", got)
		}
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
		user.Kubectl(t, inSystem, "patch", "deployment/coredns", `--patch={"spec": {"template": {"metadata": {"labels": {"alone": "yes"}}, "spec": {"affinity": {"podAntiAffinity": {
			"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"alone": "yes"}}}]}}}}}}`)
		restoresDNS(t, func() {
			keepsStock(t)
			user.WantProblem(t, "pod-not-ready", "cannot be scheduled")
		})
	})
}

// TestEmergencyRollback runs the commands of the manual.
func TestEmergencyRollback(t *testing.T) {
	fromCrashingPodptr(t)
	restoresDNS(t, func() {
		user.Run(t, user.Manual(t, "install.md", "Emergency rollback")[0])
		wantServing(t, 2, stockImage)
	})
}
