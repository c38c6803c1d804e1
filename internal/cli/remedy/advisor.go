// Package remedy says what to do: about a command's refusal, and to get, change or remove podptr.
// It goes by a snapshot, and does no I/O. It advises a command only where package deploy would not refuse it.
package remedy

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// An Advisor advises on one snapshot of cluster DNS.
type Advisor struct{ *clusterdns.Snapshot }

// For returns the Advisor of a snapshot.
func For(snapshot *clusterdns.Snapshot) Advisor { return Advisor{snapshot} }

// A Problem is something that is wrong, with its fix.
type Problem struct {
	Code string // only for status
	// Cause is a sentence without its full stop. Any further lines are evidence, such as a diff or the end of a log.
	Cause string
	Fix   []Step
}

// NewProblem returns a problem whose cause is formatted as by [fmt.Sprintf].
func NewProblem(code string, fix []Step, format string, args ...any) Problem {
	return Problem{Code: code, Cause: fmt.Sprintf(format, args...), Fix: fix}
}

// Warning returns a problem that has no code and no fix.
func Warning(format string, args ...any) Problem { return NewProblem("", nil, format, args...) }

// String returns the form that every command prints after "error: " or "Warning: ". What is wrong
// comes first. The evidence and the fix follow, and only lines for pasting are indented further.
func (p Problem) String() string {
	lines := strings.Split(p.Cause, "\n")
	if p.Code != "" {
		lines = append([]string{p.Code, sentence(lines[0])}, lines[1:]...)
	}
	for i, step := range p.Fix {
		if i == 0 {
			step.Text = "Fix: " + step.Text
		}
		lines = append(lines, step.Print("  ")...)
	}
	return strings.Join(lines, "\n  ")
}

// sentence gives a cause its capital letter, and its full stop unless evidence follows.
func sentence(cause string) string {
	if !strings.HasPrefix(cause, "podptr") {
		cause = strings.ToUpper(cause[:1]) + cause[1:]
	}
	if strings.HasSuffix(cause, ":") {
		return cause
	}
	return cause + "."
}

// Explained returns the fix after its cause, for where the problem itself is not shown.
func (p Problem) Explained() []Step {
	cause, _, _ := strings.Cut(p.Cause, "\n")
	return append([]Step{Say(sentence(strings.TrimSuffix(cause, ":")))}, p.Fix...)
}

// Command returns a kubectl podptr command that selects s.
func (a Advisor) Command(s *clusterdns.Server, args string) string {
	switch svc := s.Service; {
	case s.IsStandalone() && svc.Namespace == clusterdns.StandaloneName && svc.Name == clusterdns.StandaloneName:
		args += " -n " + clusterdns.StandaloneName
	case svc.Namespace != metav1.NamespaceSystem || svc.Name != "kube-dns" || a.Standalone.Present():
		args += " --service " + s.String()
	}
	return a.PluginCommand(args)
}

// KubectlAt returns a kubectl command for the namespace of s.
func (a Advisor) KubectlAt(s *clusterdns.Server, args string) string {
	return a.Kubectl("-n " + s.Service.Namespace + " " + args)
}
