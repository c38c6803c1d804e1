package install

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// wantEditWarnings waits until the API server warns of both kinds of edit, or of neither. It never warns of other changes.
func wantEditWarnings(t *testing.T, warns bool) {
	t.Helper()
	const patch = "kubectl -n kube-system patch --dry-run=server "
	edits := map[string]string{
		`configmap coredns -p '{"data": {"extra": "1"}}'`:                                                     `takes effect only after "kubectl podptr install"`,
		`deployment coredns -p '{"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}}'`: "served by Deployment coredns-podptr",
	}
	for edit, warning := range edits {
		rig.Check(t, lab.Await(t.Context(), "the API server to take the change up", time.Minute, func(context.Context) error {
			if out := user.Run(t, patch+edit); strings.Contains(out, warning) != warns {
				return fmt.Errorf("want a warning: %t; got %s", warns, out)
			}
			return nil
		}))
	}
	for _, other := range []string{
		`configmap coredns -p '{"metadata": {"labels": {"team": "platform"}}}'`,
		`deployment coredns -p '{"spec": {"replicas": 1}}'`,
		`configmap kube-root-ca.crt -p '{"data": {"extra": "1"}}'`,
	} {
		user.Run(t, patch+"--warnings-as-errors "+other)
	}
}
