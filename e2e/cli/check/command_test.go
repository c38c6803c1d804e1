package check

import (
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
)

// A report is what one run of the command gave.
type report struct {
	user.CheckReport
	user.Outcome
}

// run runs the command, with a log on its standard input.
func run(t *testing.T, log string, args ...string) report {
	t.Helper()
	outcome := user.Command{Args: user.PodptrArgs(append([]string{"check", "--output=json"}, args...)...), Stdin: log}.Run(t)
	return report{user.Decode[user.CheckReport](outcome), outcome}
}

// check runs the command once. It must give exactly the findings in want, as [user.CheckReport.Codes] lists them,
// and the exit code that goes with them.
func check(t *testing.T, namespace, want string, args ...string) report {
	t.Helper()
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		args = append([]string{lab.EtcdService}, args...)
	}
	awaitStarted(t, namespace)
	r := run(t, "", append(args, "-n", namespace)...)
	if got := r.Codes(); got != want {
		t.Fatalf("got the findings %q, want %q", got, want)
	}
	if strings.Contains(want, "error:") {
		r.Want(1)
	} else {
		r.Want(0)
	}
	return r
}

// take returns what the first finding's step of a kind has for pasting, as [steptest.Take] does.
func (r report) take(t *testing.T, kind remedy.Kind, values ...string) string {
	t.Helper()
	return steptest.Take(t, r.Findings[0].Fix, kind, values...)
}

// words are those of take: SANs, or flags.
func (r report) words(t *testing.T, kind remedy.Kind, values ...string) []string {
	t.Helper()
	return strings.Fields(r.take(t, kind, values...))
}

// follow runs the commands of the first finding's step of a kind.
func (r report) follow(t *testing.T, kind remedy.Kind) {
	t.Helper()
	user.Follow(t, r.Findings[0].Fix, kind)
}

// withStanza returns a Corefile with the stanza that the fix gives.
func (r report) withStanza(t *testing.T) string {
	t.Helper()
	return corefile(r.take(t, remedy.ReplaceStanza), kubernetesPlugin)
}
