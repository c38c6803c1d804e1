// Package user does what a user does at a terminal: it types commands, and pastes the steps that they and the manual give.
package user

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
	"github.com/podptr/podptr/internal/version"
)

// The registry that the manual names, and podptr's image there.
const (
	Registry = "registry.example.org"
	Image    = Registry + "/podptr:" + version.Tag
)

// Try gives lines to the shell, at the top of the checkout, and returns all that they print. It also works in a test's clean-up.
func Try(t *testing.T, lines string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), "sh", "-ec", lines)
	cmd.Dir = lab.Root()
	start := time.Now()
	out, err := cmd.CombinedOutput()
	t.Logf("$ %s\n%s(%.0f s)", lines, out, time.Since(start).Seconds())
	return string(out), err
}

// Run is Try for lines that must succeed, and print each of says.
func Run(t *testing.T, lines string, says ...string) string {
	t.Helper()
	out, err := Try(t, lines)
	rig.Check(t, err)
	return saying(t, out, says)
}

// Fail is Run for lines that must fail.
func Fail(t *testing.T, lines string, says ...string) string {
	t.Helper()
	out, err := Try(t, lines)
	if err == nil {
		t.Fatal("that succeeded")
	}
	return saying(t, out, says)
}

func saying(t *testing.T, out string, says []string) string {
	t.Helper()
	for _, text := range says {
		if !strings.Contains(out, text) {
			t.Fatalf("the output lacks %q", text)
		}
	}
	return out
}

// Follow runs the commands of a step in output. values fill its placeholders, as in [steptest.Take].
func Follow(t *testing.T, output string, kind remedy.Kind, values ...string) string {
	t.Helper()
	return Run(t, steptest.Take(t, output, kind, values...))
}

var codeBlock = regexp.MustCompile("(?s)```(?:sh|yaml)\n(.*?)```")

// Manual returns the blocks of commands or YAML that stand under a heading of a page in docs, before the next heading.
func Manual(t *testing.T, page, heading string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(lab.Root(), "docs", page))
	rig.Check(t, err)
	_, section, _ := strings.Cut(string(text), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, match := range codeBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if blocks == nil {
		t.Fatalf("docs/%s has no block under %q", page, heading)
	}
	return blocks
}

// A Status is the report of the status command.
type Status struct {
	Healthy  bool
	Route    remedy.RouteKind
	Problems []struct{ Code, Cause, Remedy string }
}

// Remedy returns that of the problem with a code, or "".
func (s Status) Remedy(code string) string {
	for _, p := range s.Problems {
		if p.Code == code {
			return p.Remedy
		}
	}
	return ""
}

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
func AwaitRoute(t *testing.T, route remedy.RouteKind) {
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
