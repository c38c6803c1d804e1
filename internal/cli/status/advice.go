package status

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/poll"
)

// These two are no trouble in a cluster that is not meant to have podptr.
const (
	codeAbsent    = "podptr-absent"
	codeNoMetrics = "metrics-unreadable"
)

// recentCrash is how long a pod that has come back still counts as crashing. It is when the kubelet
// resets its back-off.
const recentCrash = 10 * time.Minute

// An adviser turns observations into problems, with the remedies that fit how podptr was installed.
type adviser struct {
	*installation.Cluster
	state *installation.State
}

func (a adviser) restoreDNS() string {
	switch s := a.state; {
	case s.Installed():
		return a.Command("uninstall") + " brings the cluster's own CoreDNS back."
	case s.Stock != nil && installation.Replicas(s.Stock) == 0:
		return fmt.Sprintf("Deployment %s has no replicas. %s scales it up.", s.Stock.Name, a.Command("uninstall"))
	}
	return fmt.Sprintf("Mend its pods. kubectl -n %s get events shows what keeps them from running.", a.Namespace)
}

// corefileProblems says why the Corefile, as its ConfigMap has it now, would not start a pod.
func (a adviser) corefileProblems(o *observation) []Problem {
	var problems []Problem
	add := func(fault error, remedy string) {
		cause := fmt.Sprintf("the next pod will not start on the Corefile in ConfigMap %s: %v", o.config.ConfigMap, fault)
		problems = append(problems, Problem{"corefile-invalid", cause, remedy})
	}
	edit := fmt.Sprintf("Correct it with kubectl -n %s edit configmap %s, and in any values or manifests that it comes from.", a.Namespace, o.config.ConfigMap)
	editOptions := edit
	if installation.Owns(o.Pod) {
		edit = fmt.Sprintf("Correct it with kubectl -n %s edit configmap %s, then run %s.", a.Namespace, o.config.ConfigMap, a.Command("install"))
		editOptions = "Set or remove that option with " + a.Command("configure --unset OPTION") + "."
	}

	switch f := o.corefile; {
	case apierrors.IsNotFound(o.corefileErr):
		add(errors.New("there is no such ConfigMap"), "Create it again, in the way that it was first made.")
	case o.corefileErr != nil:
		add(cmp.Or(errors.Unwrap(o.corefileErr), o.corefileErr), edit)
	case f == nil:
	case o.metrics.Podptr || o.runsOurImage() || installation.Owns(o.Pod):
		if fault := f.CheckStanzas(); fault != nil {
			add(fault, editOptions)
		}
		if o.runsOurImage() { // another build may have any plugin
			for _, fault := range f.UnknownDirectives(o.metrics.Plugins) {
				add(fault, edit)
			}
		}
	case f.HasPodptr() && o.metricsErr == nil:
		add(fmt.Errorf("it has podptr, which %s does not seem to have", o.container().Image), "Take podptr out of it again. "+edit)
	}
	if len(problems) == 0 && o.failedReload != "" {
		add(fmt.Errorf("the last reload failed: %s", o.failedReload), edit+" Pods take up to two minutes to reload.")
	}
	return problems
}

// podProblem returns the gravest thing that is wrong with a replica, if anything is.
func (a adviser) podProblem(o *observation) (_ Problem, found bool) {
	pod, m := o.Pod.Name, o.metrics
	readLog := fmt.Sprintf(`Its log says why: kubectl -n %s logs %s. See "Log lines" in docs/operations.md.`, a.Namespace, pod)
	switch exit := lastCrash(o); {
	case exit != nil:
		return a.crash(o, exit), true
	case o.notReady != nil:
		return Problem{"pod-not-ready", o.notReady.Error(), fmt.Sprintf("If it is not just starting, see kubectl -n %s describe pod %s.", a.Namespace, pod)}, true
	case o.wrongAnswer != nil:
		return Problem{"wrong-answer", o.wrongAnswer.Error(), "Look for a recent edit to its Corefile, and for errors in its log."}, true
	case o.metricsErr != nil:
		return Problem{codeNoMetrics, o.metricsErr.Error(), "The Corefile needs the prometheus plugin, and you need to be able to port-forward."}, true
	case !m.Podptr && a.state.Installed() && !installation.Owns(o.Pod):
		return Problem{codeAbsent, "pod " + pod + " runs without podptr", a.Command("install") + " leaves only podptr's pods."}, true
	case !m.Podptr:
		return Problem{codeAbsent, "pod " + pod + " runs without podptr", "Give every pod of the Service podptr's image, and podptr in its Corefile."}, true
	case !m.Synced:
		return Problem{"not-synced", "podptr in pod " + pod + " has not synced", readLog}, true
	case !m.WatchHealthy:
		return Problem{"watch-broken", "podptr in pod " + pod + " has lost its watch", readLog}, true
	}
	return Problem{}, false
}

// lastCrash returns how CoreDNS ended, if it is down or has only just come back.
func lastCrash(o *observation) *corev1.ContainerStateTerminated {
	for _, s := range o.Pod.Status.ContainerStatuses {
		exit := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
		// The reason is Unknown after a reboot of the node.
		if s.Name == o.container().Name && exit != nil && exit.Reason != "Unknown" && (!s.Ready || time.Since(exit.FinishedAt.Time) < recentCrash) {
			return exit
		}
	}
	return nil
}

func (a adviser) crash(o *observation, exit *corev1.ContainerStateTerminated) Problem {
	p := Problem{
		Code:   "pod-crashes",
		Cause:  fmt.Sprintf("pod %s crashed at %s with code %d (%s)", o.Pod.Name, exit.FinishedAt.UTC().Format(time.RFC3339), exit.ExitCode, exit.Reason),
		Remedy: fmt.Sprintf("Mend what its log names: kubectl -n %s logs --previous %s.", a.Namespace, o.Pod.Name),
	}
	if poll.IsPermanent(o.notReady) { // it is still down, and the diagnosis has the end of its log
		p.Cause = o.notReady.Error()
	}
	if exit.Reason == "OOMKilled" {
		p.Remedy = "Raise its Deployment's memory limit; docs/performance.md has the rule."
	}
	return p
}
