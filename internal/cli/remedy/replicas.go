package remedy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// This file judges a server that has been examined: its pods, its Corefile, and what install has made for it.

// CodeInvalid is that of a Corefile on which the next pod would not start.
const CodeInvalid = "corefile-invalid"

const (
	// recentCrash is how long a pod that has come back still counts as crashing. It is when the kubelet resets its back-off.
	recentCrash = 10 * time.Minute
	// reloadTime is how long the kubelet and the reload plugin take to bring an edit into force.
	reloadTime = 2 * time.Minute
)

// ServerProblems returns what is wrong with s. That a server which is not meant to have podptr lacks it is none of them.
func (d Judge) ServerProblems(s *clusterdns.Server) (problems []Problem) {
	if s == d.Cluster && d.hasNoClusterDNS() {
		return nil
	}
	if !slices.ContainsFunc(s.Ready(), func(o *clusterdns.Observation) bool { return o.WrongAnswer == nil }) {
		problems = append(problems, problem("no-dns", d.restoreDNS(s), "no pod serves DNS behind Service %s", s))
	}
	for _, o := range s.Replicas {
		problems = slices.Concat(problems, d.corefileProblems(s, o), d.podProblem(s, o))
	}
	invalid := slices.ContainsFunc(problems, func(p Problem) bool { return p.Code == CodeInvalid })
	if f := s.Corefile(); f != nil && !invalid && f.CheckDomain() != nil {
		problems = append(problems, problem("wrong-domain", d.Repair(s), "%v", f.CheckDomain()))
	}
	if s.MadeByInstall() && s.Objects != nil {
		problems = append(problems, d.installationProblems(s)...)
	}
	return problems
}

func (d Judge) restoreDNS(s *clusterdns.Server) []Step {
	switch o := s.Objects; {
	case s.IsStandalone() && clusterdns.Replicas(s.Deployment) == 0 && s.MadeByInstall():
		return d.reinstall(s, "gives it pods again")
	case s.IsStandalone() && clusterdns.Replicas(s.Deployment) == 0:
		return []Step{Say("Give its Deployment replicas again, where that comes from.")}
	case o != nil && o.Original != nil && (o.Installed() || clusterdns.Replicas(o.Original) == 0):
		// Whatever else it refuses, it does this while no pod serves.
		return []Step{Uninstall.Step("brings the cluster's own CoreDNS back").With(d.Command(s, "uninstall"))}
	}
	return []Step{Look("Mend its pods. This shows what keeps them from running:", d.kubectlAt(s, "get events"))}
}

// corefileProblems says why the Corefile, as its ConfigMap has it now, would not start a pod, or is not in force.
func (d Judge) corefileProblems(s *clusterdns.Server, o *clusterdns.Observation) (problems []Problem) {
	add := func(fault error, fix ...Step) {
		problems = append(problems, problem(CodeInvalid, fix, "the next pod will not start on the Corefile in ConfigMap %s: %v", o.ConfigMap, fault))
	}
	correct := Say("Correct it (" + d.kubectlAt(s, "edit configmap "+o.ConfigMap) + "), and in any values or manifests that it comes from.")
	switch f := o.Corefile; {
	case apierrors.IsNotFound(o.Err) && clusterdns.MadeByInstall(o.Pod):
		add(errors.New("there is no such ConfigMap"), d.reinstall(s, "makes it again")...)
	case apierrors.IsNotFound(o.Err):
		add(errors.New("there is no such ConfigMap"), Say("Create it again, in the way that it was first made."))
	case o.Broken():
		add(cmp.Or(errors.Unwrap(o.Err), o.Err), correct)
	case f == nil:
	case o.Metrics.Podptr || o.RunsOurImage() || clusterdns.MadeByInstall(o.Pod):
		if fault := f.CheckStanzas(); fault != nil {
			add(fault, d.Repair(s)...)
		}
		if o.RunsOurImage() { // another build may have any plugin
			for _, fault := range f.UnknownDirectives(o.Metrics.Plugins) {
				add(fault, correct)
			}
		}
	case f.HasPodptr() && o.MetricsErr == nil:
		add(fmt.Errorf("it has podptr, which %s does not seem to have", o.Container().Image), Say("Take podptr out of it again."), correct)
	}
	if len(problems) == 0 && o.FailedReload != "" {
		add(fmt.Errorf("the last reload failed: %s", o.FailedReload), correct.Note("Pods take up to two minutes to reload."))
	}
	if len(problems) == 0 && o.Metrics.Podptr && editedSinceStart(o) && !o.Corefile.Reloads() {
		fix := []Step{Say("Replace its pods, one at a time.")}
		if s.MadeByInstall() {
			fix = d.reinstall(s, "tries the edit and replaces the pods")
		}
		problems = append(problems, problem("not-loaded", fix, "ConfigMap %s was edited after its pods started, and has no reload, so the edit is not in force", o.ConfigMap))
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

// podProblem returns the gravest thing that is wrong with a replica, if anything is.
func (d Judge) podProblem(s *clusterdns.Server, o *clusterdns.Observation) []Problem {
	one := func(code, cause string, fix ...Step) []Problem {
		return []Problem{{Code: code, Cause: cause, Fix: fix}}
	}
	pod, m := o.Pod.Name, o.Metrics
	readLog := Look(`Its log says why; see "Log lines" in docs/operations.md:`, d.kubectlAt(s, "logs "+pod))
	switch exit := lastCrash(o); {
	case exit != nil:
		cause := fmt.Sprintf("pod %s crashed at %s with code %d (%s)", pod, exit.FinishedAt.UTC().Format(time.RFC3339), exit.ExitCode, exit.Reason)
		if poll.IsPermanent(o.NotReady) { // it is still down, and the diagnosis has the end of its log
			cause = o.NotReady.Error()
		}
		if exit.Reason == "OOMKilled" {
			return one("pod-crashes", cause, Say(`Raise its Deployment's memory limit, as "Sizing the memory limit" in docs/performance.md says.`))
		}
		return one("pod-crashes", cause, Look("Mend what its log names:", d.kubectlAt(s, "logs --previous "+pod)))
	case o.NotReady != nil:
		return one("pod-not-ready", o.NotReady.Error(), Look("If it is not just starting, see:", d.kubectlAt(s, "describe pod "+pod)))
	case o.WrongAnswer != nil:
		return one("wrong-answer", o.WrongAnswer.Error(), Say("Look for a recent edit to its Corefile, and for errors in its log."))
	case !s.MeantToHavePodptr():
	case o.MetricsErr != nil:
		return one("metrics-unreadable", o.MetricsErr.Error(), Say("The Corefile needs the prometheus plugin, and you need to be able to port-forward."))
	case !m.Podptr && s.Objects.Installed() && clusterdns.Replicas(s.Objects.Original) > 0 && !clusterdns.MadeByInstall(o.Pod):
		return one("podptr-absent", "pod "+pod+" runs without podptr", d.reinstall(s, "leaves only podptr's pods")...)
	case !m.Podptr:
		return one("podptr-absent", "pod "+pod+" runs without podptr", Say("Give every pod of the Service podptr's image, and podptr in its Corefile."))
	case !m.Synced:
		return one("not-synced", "podptr in pod "+pod+" has not synced", readLog)
	case !m.WatchHealthy:
		return one("watch-broken", "podptr in pod "+pod+" has lost its watch", readLog)
	}
	return nil
}

// lastCrash returns how CoreDNS ended, if it is down or has only just come back.
func lastCrash(o *clusterdns.Observation) *corev1.ContainerStateTerminated {
	for _, s := range o.Pod.Status.ContainerStatuses {
		exit := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
		// The reason is Unknown after a reboot of the node.
		if s.Name == o.Container().Name && exit != nil && exit.Reason != "Unknown" && (!s.Ready || time.Since(exit.FinishedAt.Time) < recentCrash) {
			return exit
		}
	}
	return nil
}

// installationProblems says how the objects that install made stand to the cluster's own.
func (d Judge) installationProblems(s *clusterdns.Server) (problems []Problem) {
	add := func(code string, fix []Step, format string, args ...any) {
		problems = append(problems, problem(code, fix, format, args...))
	}
	o := s.Objects
	switch {
	case o.Deployment == nil:
		add("unfinished", d.reinstall(s, "finishes it"), "the installation is unfinished: Deployment %s is missing", o.Name)
	case o.ConfigMap == nil:
		add("unfinished", d.reinstall(s, "finishes it"), "the installation is unfinished: ConfigMap %s is missing", o.Name)
	case clusterdns.Replicas(o.Deployment) == 0:
		add("unfinished", d.reinstall(s, "finishes it"), "the installation is unfinished: Deployment %s has no replicas", o.Name)
	case clusterdns.Replicas(o.Original) > 0:
		add("stock-running", d.reinstall(s, "scales it to 0"),
			"Deployment %s runs beside podptr, and etcd refuses members whose lookup it gets: an install is unfinished, or it was scaled up again", o.Original.Name)
	}
	if o.Deployment != nil {
		for _, condition := range o.Deployment.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				add("pod-not-ready", []Step{Say("Lift that quota or policy for it.")}, "Deployment %s cannot create pods: %s", o.Name, condition.Message)
			}
		}
	}
	if s.IsStandalone() {
		return problems
	}
	switch p, err := deploy.NewPlan(s); {
	case err != nil:
		add("cannot-compare", []Step{Say("Mend that first, since install would stop at it too.")}, "the Corefile cannot be compared with the cluster's own: %v", err)
	case o.ConfigMap != nil && p.Drift() != "":
		add("drift", d.reinstall(s, "copies it again"), "the Corefile has drifted from ConfigMap %s", p.OriginalSource.ConfigMap)
	}
	return problems
}

// ServerWarnings returns what about s, which has podptr, calls for an action but is not wrong yet.
func (d Judge) ServerWarnings(s *clusterdns.Server) (warnings []Problem) {
	if i := slices.IndexFunc(s.Replicas, func(o *clusterdns.Observation) bool {
		return editedSinceStart(o) && o.Corefile.Reloads() && time.Since(o.EditedAt()) < reloadTime
	}); i >= 0 {
		warnings = append(warnings, problem("", nil, "ConfigMap %s has just been edited, and the pods may not have loaded that yet. Look again in two minutes", s.Replicas[i].ConfigMap))
	}
	if f := s.Corefile(); f != nil && s.IsStandalone() {
		warnings = append(warnings, d.Lacks(f.File)...)
	}
	if d.Cluster == nil || d.Cluster.OriginalSource == nil || !s.IsStandalone() && !s.MadeByInstall() {
		return warnings
	}
	theirs := clusterdns.ReleaseIn(d.Cluster.OriginalSource.Container().Image)
	for _, o := range s.Replicas {
		if ours, _ := version.ParseGeneric(o.Metrics.Version); d.Cluster.OriginalSource.Object != nil && theirs != nil && ours != nil && o.Metrics.Podptr && ours.LessThan(theirs) {
			return append(warnings, problem("", nil, `Deployment %s has CoreDNS %s, and podptr's image only %s, so it may lack security fixes; see "Security releases" in docs/building.md`,
				d.Cluster.Objects.Original.Name, theirs, ours))
		}
	}
	return warnings
}
