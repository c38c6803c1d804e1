package user

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// AwaitStatus runs status until ok accepts its report.
func AwaitStatus(t *testing.T, ok func(Status) bool) (status Status) {
	t.Helper()
	rig.Check(t, lab.Await(t.Context(), "status", 3*time.Minute, func(ctx context.Context) error {
		RefreshVolumes(t)
		out, err := lab.Run(ctx, "kubectl", "podptr", "status", "--output=json")
		status = Status{}
		if json.Unmarshal([]byte(out), &status) != nil || status.Healthy != (err == nil) || !ok(status) {
			return fmt.Errorf("it ends with %w after:\n%s", err, out)
		}
		return nil
	}))
	return status
}

// AwaitRoute waits until status passes, with queries on a route.
func AwaitRoute(t *testing.T, route clusterdns.RouteKind) {
	t.Helper()
	AwaitStatus(t, func(s Status) bool { return s.Healthy && s.Route == route })
}

// AwaitProblem waits until status has a problem, and returns its remedy.
func AwaitProblem(t *testing.T, code string) string {
	t.Helper()
	return AwaitStatus(t, func(s Status) bool { return s.Remedy(code) != "" }).Remedy(code)
}

// RefreshVolumes has the kubelet give the DNS pods their ConfigMaps' edits now, and not within a minute. Any change to a pod does that.
func RefreshVolumes(t *testing.T) {
	t.Helper()
	for _, selector := range []string{"k8s-app=kube-dns", "app.kubernetes.io/name=podptr"} {
		// It fails for a pod that has just gone.
		_, _ = lab.Run(t.Context(), "kubectl", "annotate", "pods", "--all-namespaces", "--selector="+selector, "--overwrite", "touched="+time.Now().String())
	}
}
