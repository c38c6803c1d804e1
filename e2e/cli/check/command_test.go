package check

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
)

// A report is what one run of the command gave.
type report struct {
	Findings []struct {
		Code, Severity, Message, Fix string
	}
	Refusals []struct {
		Address, Source, Name string
	}
	Notes    []string
	Services []struct {
		Namespace, Name, Status string
	}

	exitCode int
	output   string
}

// run runs the command through kubectl.
func run(ctx context.Context, stdin string, args ...string) report {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "kubectl", append([]string{"podptr", "check", "-o", "json"}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	r := report{exitCode: cmd.ProcessState.ExitCode(), output: fmt.Sprintln(string(out), &stderr, err)}
	_ = json.Unmarshal(out, &r) // with exit code 2 there may be no report
	return r
}

// check waits until the command gives exactly the findings in want, written as "severity:code", and
// the exit code that goes with them. It waits because DNS may not have heard of every pod yet. If
// want has an error, no run on the way may exit with 0.
func check(t *testing.T, namespace, want string, args ...string) report {
	t.Helper()
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		args = append([]string{lab.EtcdService}, args...)
	}
	wantCode := 0
	if strings.Contains(want, "error:") {
		wantCode = 1
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(time.Second) {
		r := run(t.Context(), "", append(args, "-n", namespace)...)
		var findings []string
		for _, f := range r.Findings {
			findings = append(findings, f.Severity+":"+f.Code)
		}
		// On a busy machine the kubelet can be late with any pod's address.
		if !strings.Contains(want, "late-address") {
			findings = slices.DeleteFunc(findings, func(f string) bool { return f == "warning:late-address" })
		}
		got := strings.Join(findings, " ")
		t.Logf("check: exit code %d, findings %q", r.exitCode, got)
		if got == want && r.exitCode == wantCode {
			return r
		}
		if wantCode == 1 && r.exitCode == 0 || time.Now().After(deadline) {
			t.Fatalf("want %q and exit code %d:\n%s", want, wantCode, r.output)
		}
	}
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

// shell runs a step's commands.
func (r report) shell(t *testing.T, kind remedy.Kind) {
	t.Helper()
	_, err := lab.Run(t.Context(), "sh", "-ec", r.take(t, kind))
	must(t, err)
}

// withStanza returns a Corefile with the stanza that the fix gives.
func (r report) withStanza(t *testing.T) string {
	t.Helper()
	return corefile(r.take(t, remedy.ReplaceStanza), kubernetesPlugin)
}

func (r report) mustSay(t *testing.T, text string) {
	t.Helper()
	if !strings.Contains(r.output, text) {
		t.Errorf("want %q in:\n%s", text, r.output)
	}
}
