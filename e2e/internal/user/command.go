// Package user does what a user does at a terminal: it types commands, reads their reports, and pastes the steps that
// they and the manual give. Its functions also work in a test's clean-up.
package user

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// A Command is a program to run at the top of the checkout.
type Command struct {
	// Args begin with the program's name.
	Args  []string
	Stdin string
	// Do, if set, is called with the output so far once that has the text After.
	After string
	Do    func(process *os.Process, output string)
}

// An Outcome is how a command ended.
type Outcome struct {
	Stdout string
	// Output has standard error too. The two streams may be out of order with each other.
	Output string
	// Code is the exit code, or -1 after a signal.
	Code int

	tb testing.TB
}

// Run runs the command to its end, and logs its output.
func (c Command) Run(tb testing.TB) Outcome {
	tb.Helper()
	ctx, cancel := context.WithCancel(context.WithoutCancel(tb.Context()))
	defer cancel() // kills the process if Do ends the test
	var stdout strings.Builder
	output := &transcript{cue: c.After, cued: make(chan struct{})}
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = lab.Root(), strings.NewReader(c.Stdin), io.MultiWriter(&stdout, output), output
	start := time.Now()
	rig.Check(tb, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // the exit code says it all
	}()
	if c.Do != nil {
		select {
		case <-output.cued:
			c.Do(cmd.Process, output.String())
		case <-ended:
			tb.Errorf("the command ended before the test could act on %q", c.After)
		}
	}
	<-ended
	o := Outcome{Stdout: stdout.String(), Output: output.String(), Code: cmd.ProcessState.ExitCode(), tb: tb}
	tb.Logf("$ %s\n%s(exit code %d after %.0f s)", strings.Join(c.Args, " "), o.Output, o.Code, time.Since(start).Seconds())
	return o
}

// A transcript collects a command's output, and closes cued once that has the text cue.
type transcript struct {
	cue  string
	cued chan struct{}
	once sync.Once

	mu   sync.Mutex // guards text
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text.Write(p)
	if strings.Contains(t.text.String(), t.cue) {
		t.once.Do(func() { close(t.cued) })
	}
	return len(p), nil
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// Want ends the test unless the command had that exit code, and printed each of says.
func (o Outcome) Want(code int, says ...string) Outcome {
	o.tb.Helper()
	if o.Code != code {
		o.tb.Fatalf("got exit code %d, want %d", o.Code, code)
	}
	return o.Says(says...)
}

// WantFailure is [Outcome.Want] for any exit code but 0.
func (o Outcome) WantFailure(says ...string) Outcome {
	o.tb.Helper()
	if o.Code == 0 {
		o.tb.Fatal("the command succeeded, and should have failed")
	}
	return o.Says(says...)
}

// Says ends the test unless the command printed each of texts.
func (o Outcome) Says(texts ...string) Outcome {
	o.tb.Helper()
	for _, text := range texts {
		if !strings.Contains(o.Output, text) {
			o.tb.Fatalf("the output lacks %q", text)
		}
	}
	return o
}

// PodptrArgs are the [Command.Args] that run the plugin through kubectl, as users do.
func PodptrArgs(args ...string) []string { return append([]string{"kubectl", "podptr"}, args...) }

// Podptr runs "kubectl podptr".
func Podptr(tb testing.TB, args ...string) Outcome {
	tb.Helper()
	return Command{Args: PodptrArgs(args...)}.Run(tb)
}

// Shell gives lines to the shell, which stops at the first that fails. Both streams go to standard output, in order.
func Shell(tb testing.TB, lines string) Outcome {
	tb.Helper()
	return Command{Args: []string{"sh", "-ec", "exec 2>&1; " + lines}}.Run(tb)
}

// Run is [Shell] for lines that must succeed, and print each of says. It returns all that they print.
func Run(tb testing.TB, lines string, says ...string) string {
	tb.Helper()
	return Shell(tb, lines).Want(0, says...).Output
}

// Fail is [Run] for lines that must fail.
func Fail(tb testing.TB, lines string, says ...string) string {
	tb.Helper()
	return Shell(tb, lines).WantFailure(says...).Output
}

// Kubectl runs a kubectl command that must succeed, and returns its standard output. It is for a test's own
// preparations and checks, so it logs nothing.
func Kubectl(tb testing.TB, args ...string) string {
	tb.Helper()
	out, err := lab.Run(context.WithoutCancel(tb.Context()), "kubectl", args...)
	rig.Check(tb, err)
	return out
}
