package nodes

import (
	"regexp"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/user"
)

var runName = regexp.MustCompile(`Creating .*(podptr-test-\w{5})`)

// leftovers lists what is left in the cluster of the run of the test command that printed output.
func leftovers(t *testing.T, output string) string {
	t.Helper()
	match := runName.FindStringSubmatch(output)
	if match == nil {
		t.Fatal("the run does not say what it created")
	}
	// By name rather than by label, so that an object without the label counts too.
	var left []string
	for line := range strings.Lines(user.Kubectl(t, "get", "namespaces,pods,services,secrets,leases", "--all-namespaces", "--output=name")) {
		if strings.Contains(line, match[1]) {
			left = append(left, line)
		}
	}
	return strings.Join(left, "")
}

func wantNothingLeft(t *testing.T, o user.Outcome) user.Outcome {
	t.Helper()
	if left := leftovers(t, o.Output); left != "" {
		t.Errorf("the run left:\n%s", left)
	}
	return o
}

func wantSomethingLeft(t *testing.T, output string) {
	t.Helper()
	if leftovers(t, output) == "" {
		t.Error("nothing of the run is there")
	}
}
