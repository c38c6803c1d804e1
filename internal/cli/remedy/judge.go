// Package remedy judges what package clusterdns has read: what is wrong, by which route a pod's queries
// reach podptr, and what to do. It does no I/O. The functions that refuse a command also decide whether it is advised.
package remedy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// A Judge has one reading of cluster DNS.
type Judge struct{ *clusterdns.DNS }

// For returns the Judge of what d has read, and reads from now on.
func For(d *clusterdns.Describer) Judge { return Judge{&d.DNS} }

// A Problem is something that is wrong, or a reason to refuse a command.
type Problem struct {
	Code  string // only for status
	Cause string // a sentence without its full stop
	Fix   []Step
	// Forceable marks a refusal that --force overrides.
	Forceable bool
}

func (p Problem) String() string { return strings.TrimSuffix(p.Cause+"\n"+Text(p.Fix...), "\n") }

func problem(code string, fix []Step, format string, args ...any) Problem {
	return Problem{Code: code, Cause: fmt.Sprintf(format, args...), Fix: fix}
}

// refusal is a list with one problem.
func refusal(cause string, fix ...Step) []Problem { return []Problem{{Cause: cause, Fix: fix}} }

// Forceable reports whether --force overrides all of the refusals.
func Forceable(refusals []Problem) bool {
	return !slices.ContainsFunc(refusals, func(p Problem) bool { return !p.Forceable })
}

// Explained returns the fix after its cause, for where the problem itself is not shown.
func (p Problem) Explained() []Step {
	cause, _, _ := strings.Cut(p.Cause, "\n")
	return append([]Step{Say(strings.ToUpper(cause[:1]) + strings.TrimSuffix(cause[1:], ":") + ".")}, p.Fix...)
}

// Command returns a kubectl podptr command that selects s.
func (d Judge) Command(s *clusterdns.Server, args string) string {
	switch svc := s.Service; {
	case s.IsStandalone() && svc.Namespace == clusterdns.StandaloneName && svc.Name == clusterdns.StandaloneName:
		args += " -n " + clusterdns.StandaloneName
	case svc.Namespace != metav1.NamespaceSystem || svc.Name != "kube-dns" || d.Standalone != nil:
		args += " --service " + s.String()
	}
	return d.PluginCommand(args)
}

// kubectlAt returns a kubectl command for the namespace of s.
func (d Judge) kubectlAt(s *clusterdns.Server, args string) string {
	return d.Kubectl("-n " + s.Service.Namespace + " " + args)
}

// Unreadable returns why no command can work on s, which is nil if it was not found.
func (d Judge) Unreadable(s *clusterdns.Server) []Problem {
	switch {
	case s == nil && errors.Is(d.ClusterErr, clusterdns.ErrSeveralServices):
		return refusal(d.ClusterErr.Error() + "; name it with --service NAMESPACE/NAME")
	case s == nil && d.hasNoClusterDNS():
		return refusal(d.ClusterErr.Error(), d.beside()...)
	case s == nil:
		return refusal(d.ClusterErr.Error())
	case s.ObjectsErr != nil:
		return refusal(s.ObjectsErr.Error())
	}
	return nil
}

// hasNoClusterDNS reports whether the cluster is meant to run no DNS pods, as under EKS Auto Mode and GKE's Cloud DNS.
func (d Judge) hasNoClusterDNS() bool {
	s := d.Cluster
	if s == nil {
		return errors.Is(d.ClusterErr, clusterdns.ErrNoService) && d.Where.Service == ""
	}
	off := len(s.Replicas) == 0 && s.Objects != nil && clusterdns.Replicas(s.Deployment) == 0 && !s.MadeByInstall() && !s.Objects.OriginalIsSetAside()
	return off && (s.Corefile() == nil || s.Deployment.Name == "kube-dns" || s.Manager().Kind == clusterdns.Platform)
}

// isForbidden reports whether the user may not read cluster DNS.
func (d Judge) isForbidden() bool {
	return apierrors.IsForbidden(d.ClusterErr) || d.Cluster != nil && apierrors.IsForbidden(d.Cluster.ObjectsErr)
}
