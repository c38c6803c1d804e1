package nodes

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// An outcome is what a command printed, and its exit code.
type outcome struct {
	stdout, all string
	code        int
}

// podptr runs the plugin through kubectl, as users do.
func podptr(t *testing.T, args ...string) outcome {
	t.Helper()
	return interrupt(t, "", nil, args...)
}

// interrupt runs the plugin, and once it has printed after on standard error, sends it the signal that
// react returns. react gets that output so far.
func interrupt(t *testing.T, after string, react func(outcome) os.Signal, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "kubectl", append([]string{"podptr"}, args...)...)
	cmd.Stdout = &stdout
	pipe, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		stderr.WriteString(lines.Text() + "\n")
		if react != nil && strings.Contains(lines.Text(), after) {
			must(t, cmd.Process.Signal(react(outcome{all: stderr.String()})))
			react = nil
		}
	}
	_ = cmd.Wait() // the exit code says it all
	o := outcome{stdout: stdout.String(), all: stdout.String() + stderr.String(), code: cmd.ProcessState.ExitCode()}
	t.Logf("$ kubectl podptr %s\n%s(exit %d)", strings.Join(args, " "), o.all, o.code)
	return o
}

// want checks the exit code, and that the output has each of texts.
func (o outcome) want(t *testing.T, code int, texts ...string) outcome {
	t.Helper()
	if o.code != code {
		t.Fatalf("got exit code %d, want %d", o.code, code)
	}
	for _, text := range texts {
		if !strings.Contains(o.all, text) {
			t.Errorf("the output lacks %q", text)
		}
	}
	return o
}

// A report is the JSON of "kubectl podptr test".
type report struct {
	SeedNode string
	Joins    []struct {
		Node, Result, Refusal                    string
		AddressDelaySeconds, PatienceLeftSeconds *float64
	}
	Findings []struct{ Code, Message, Fix string }
	Warnings []string
}

func (o outcome) report(t *testing.T) (r report) {
	t.Helper()
	must(t, json.Unmarshal([]byte(o.stdout), &r))
	return r
}

var runName = regexp.MustCompile(`Creating .*(podptr-test-\w{5})`)

// leftovers lists what is left in the cluster of the run that printed o.
func (o outcome) leftovers(t *testing.T) string {
	t.Helper()
	match := runName.FindStringSubmatch(o.all)
	if match == nil {
		t.Fatal("the run does not say what it created")
	}
	// By name rather than by label, so that an object without the label counts too.
	var left []string
	for line := range strings.Lines(kubectl(t, "get", "namespaces,pods,services,secrets,leases", "--all-namespaces", "--output=name")) {
		if strings.Contains(line, match[1]) {
			left = append(left, line)
		}
	}
	return strings.Join(left, "")
}

func (o outcome) wantNothingLeft(t *testing.T) outcome {
	t.Helper()
	if left := o.leftovers(t); left != "" {
		t.Errorf("the run left:\n%s", left)
	}
	return o
}

func (o outcome) wantSomethingLeft(t *testing.T) outcome {
	t.Helper()
	if o.leftovers(t) == "" {
		t.Error("nothing of the run is there")
	}
	return o
}
