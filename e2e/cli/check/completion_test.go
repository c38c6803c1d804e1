package check

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/e2e/internal/user"
)

// A shell that has loaded "kubectl completion" runs "kubectl __complete" at each Tab.
func TestKubectlCompletesAService(t *testing.T) {
	t.Parallel()
	namespace := rig.Namespace(t)
	rig.Check(t, cluster.CreateNamespace(t.Context(), namespace), synth.CreateService(t.Context(), cluster.Client, synth.Headless(namespace, "peers", 80)))
	user.Run(t, `PATH="$PWD/cmd/kubectl-podptr:$PATH" kubectl __complete podptr check -n `+namespace+` pe`, "peers\n:4\n")
}
