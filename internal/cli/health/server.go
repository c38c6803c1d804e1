// Package health has the rules of status: what is wrong with a snapshot of cluster DNS, and what calls for a warning. It does no I/O.
package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// CodeInvalid is that of a Corefile on which the next pod would not start.
const CodeInvalid = "corefile-invalid"

// ServerProblems returns what is wrong with s. A missing podptr is reported only for a server that should have it.
func ServerProblems(a remedy.Advisor, s *clusterdns.Server) (problems []remedy.Problem) {
	if s == a.ClusterDNS.Value() && a.HasNoDNSPods() {
		return nil
	}
	if !s.Serves() {
		problems = append(problems, remedy.NewProblem("no-dns", restoreDNS(a, s), "no pod serves DNS behind Service %s", s))
	}
	for _, o := range s.Replicas {
		problems = slices.Concat(problems, corefileProblems(a, s, o), podProblem(a, s, o))
	}
	invalid := slices.ContainsFunc(problems, func(p remedy.Problem) bool { return p.Code == CodeInvalid })
	if f := s.Corefile(); f != nil && !invalid && f.CheckDomain() != nil {
		problems = append(problems, remedy.NewProblem("wrong-domain", a.Repair(s), "%v", f.CheckDomain()))
	}
	if s.Owner.FromInstall && s.Objects.Present() {
		problems = append(problems, installationProblems(a, s)...)
	}
	return problems
}

func restoreDNS(a remedy.Advisor, s *clusterdns.Server) []remedy.Step {
	switch o := s.Objects.Value(); {
	case s.IsStandalone() && clusterdns.Replicas(s.Deployment) == 0 && s.Owner.FromInstall:
		return a.Reinstall(s, "gives it pods again")
	case s.IsStandalone() && clusterdns.Replicas(s.Deployment) == 0:
		return []remedy.Step{remedy.Say("Scale the standalone's Deployment up again, in the values or manifests that it comes from.")}
	case o != nil && o.Original != nil && (o.Installed() || clusterdns.Replicas(o.Original) == 0):
		// Whatever else it refuses, it does this while no pod serves.
		return []remedy.Step{remedy.Uninstall.Step("brings the original CoreDNS back").With(a.Command(s, "uninstall"))}
	}
	return []remedy.Step{remedy.Look("Get its pods running. This shows what stops them:", a.KubectlAt(s, "get events"))}
}

// corefileProblems says why the Corefile, as its ConfigMap has it now, would not start a pod, or is not in force.
func corefileProblems(a remedy.Advisor, s *clusterdns.Server, o *clusterdns.Observation) (problems []remedy.Problem) {
	add := func(fault error, fix ...remedy.Step) {
		problems = append(problems, remedy.NewProblem(CodeInvalid, fix, "the next pod will not start on the Corefile in ConfigMap %s: %v", o.ConfigMap, fault))
	}
	correct := remedy.Say("Correct it (" + a.KubectlAt(s, "edit configmap "+o.ConfigMap) + "), and in any values or manifests that it comes from.")
	switch f := o.Corefile; {
	case apierrors.IsNotFound(o.Err) && clusterdns.MadeByInstall(o.Pod):
		add(errors.New("there is no such ConfigMap"), a.Reinstall(s, "makes it again")...)
	case apierrors.IsNotFound(o.Err):
		add(errors.New("there is no such ConfigMap"), remedy.Say("Create it again, in the way that it was first made."))
	case o.Broken():
		add(cmp.Or(errors.Unwrap(o.Err), o.Err), correct)
	case f == nil:
	case o.Metrics.Podptr || o.RunsOurImage() || clusterdns.MadeByInstall(o.Pod):
		if fault := f.CheckStanzas(); fault != nil {
			add(fault, a.Repair(s)...)
		}
		if o.RunsOurImage() { // another build may have any plugin
			for _, fault := range f.UnknownDirectives(o.Metrics.Plugins) {
				add(fault, correct)
			}
		}
	case f.HasPodptr() && o.MetricsErr == nil:
		add(fmt.Errorf("it has podptr, which %s does not seem to have", o.Container().Image), remedy.Say("Take podptr out of it again."), correct)
	}
	if len(problems) == 0 && o.FailedReload != "" {
		add(fmt.Errorf("the last reload failed: %s", o.FailedReload), correct.Note("Pods take up to two minutes to reload."))
	}
	if len(problems) == 0 && o.Metrics.Podptr && editedSinceStart(o) && !o.Corefile.Reloads() {
		fix := []remedy.Step{remedy.Say("Replace its pods, one at a time.")}
		if s.Owner.FromInstall {
			fix = a.Reinstall(s, "tries the edit and replaces the pods")
		}
		problems = append(problems, remedy.NewProblem("not-loaded", fix, "ConfigMap %s was edited after its pods started, and has no reload, so the edit is not in force", o.ConfigMap))
	}
	return problems
}

// editedSinceStart goes by the time of the edit and, where install has left one, by the hash of what the pod was made for.
func editedSinceStart(o *clusterdns.Observation) bool {
	if o.Corefile == nil {
		return false
	}
	var started time.Time
	for _, status := range o.Pod.Status.ContainerStatuses {
		if status.Name == o.Container().Name && status.State.Running != nil {
			started = status.State.Running.StartedAt.Time
		}
	}
	if hash := o.Pod.Annotations[clusterdns.AnnotationConfig]; hash != "" {
		return hash != clusterdns.ContentHash(o.Object, o.Key, o.Corefile.String()) && !started.After(o.EditedAt())
	}
	return o.EditedAt().After(started)
}
