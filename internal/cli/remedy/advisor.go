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
	Code  string // only for status
	Cause string // a sentence without its full stop
	Fix   []Step
}

// NewProblem returns a problem whose cause is formatted as by [fmt.Sprintf].
func NewProblem(code string, fix []Step, format string, args ...any) Problem {
	return Problem{Code: code, Cause: fmt.Sprintf(format, args...), Fix: fix}
}

// Warning returns a problem that has no code and no fix.
func Warning(format string, args ...any) Problem { return NewProblem("", nil, format, args...) }

func (p Problem) String() string { return strings.TrimSuffix(p.Cause+"\n"+Text(p.Fix...), "\n") }

// Explained returns the fix after its cause, for where the problem itself is not shown.
func (p Problem) Explained() []Step {
	cause, _, _ := strings.Cut(p.Cause, "\n")
	return append([]Step{Say(strings.ToUpper(cause[:1]) + strings.TrimSuffix(cause[1:], ":") + ".")}, p.Fix...)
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
