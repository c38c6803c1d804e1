package status

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/poll"
)

// These two are no trouble in a cluster that is not meant to have podptr.
const (
	codeAbsent    = "podptr-absent"
	codeNoMetrics = "metrics-unreadable"
)

const codeInvalid = "corefile-invalid"

// recentCrash is how long a pod that has come back still counts as crashing. It is when the kubelet
// resets its back-off.
const recentCrash = 10 * time.Minute

// An adviser turns observations into problems, with the remedies that fit how podptr was installed.
type adviser struct {
	*installation.Cluster
	state  *clusterdns.Objects
	dns    *clusterdns.Describer
	server *clusterdns.Server // the one that state belongs to
}

func (a adviser) restoreDNS() string {
	switch s := a.state; {
	case s.Standalone() && a.server.Deployment != nil && clusterdns.Replicas(a.server.Deployment) == 0:
		return advice.Do("Give it pods again:", a.KubectlHere("scale deployment/"+a.server.Deployment.Name+" --replicas=2")).String()
	case s.Standalone():
	case s.Installed():
		return a.Command("uninstall") + " brings the cluster's own CoreDNS back."
	case s.Original != nil && clusterdns.Replicas(s.Original) == 0:
		return fmt.Sprintf("Deployment %s has no replicas. %s scales it up.", s.Original.Name, a.Command("uninstall"))
	}
	return "Mend its pods. " + a.KubectlHere("get events") + " shows what keeps them from running."
}

// corefileProblems says why the Corefile, as its ConfigMap has it now, would not start a pod.
func (a adviser) corefileProblems(o *observation) []Problem {
	var problems []Problem
	add := func(fault error, remedy string) {
		cause := fmt.Sprintf("the next pod will not start on the Corefile in ConfigMap %s: %v", o.Config.ConfigMap, fault)
		problems = append(problems, Problem{codeInvalid, cause, remedy})
	}
	edit := "Correct it with " + a.KubectlHere("edit configmap "+o.Config.ConfigMap)
	editOptions := edit + ", and in any values or manifests that it comes from."
	if clusterdns.Installed(o.Pod) && a.server.Manager().Kind == clusterdns.Unmanaged {
		edit += ", then run " + a.Command(a.state.InstallCommand()) + "."
		editOptions = "Set or remove that option with " + a.Command("configure --unset OPTION") + "."
	} else {
		edit = editOptions
	}

	switch f := o.Corefile; {
	case apierrors.IsNotFound(o.Broken):
		add(errors.New("there is no such ConfigMap"), "Create it again, in the way that it was first made.")
	case o.Broken != nil:
		add(cmp.Or(errors.Unwrap(o.Broken), o.Broken), edit)
	case f == nil:
	case o.Metrics.Podptr || o.RunsOurImage() || clusterdns.Installed(o.Pod):
		if fault := f.CheckStanzas(); fault != nil {
			add(fault, editOptions)
		}
		if o.RunsOurImage() { // another build may have any plugin
			for _, fault := range f.UnknownDirectives(o.Metrics.Plugins) {
				add(fault, edit)
			}
		}
	case f.HasPodptr() && o.MetricsErr == nil:
		add(fmt.Errorf("it has podptr, which %s does not seem to have", o.Container().Image), "Take podptr out of it again. "+edit)
	}
	if len(problems) == 0 && o.failedReload != "" {
		add(fmt.Errorf("the last reload failed: %s", o.failedReload), edit+" Pods take up to two minutes to reload.")
	}
	return problems
}

// podProblem returns the gravest thing that is wrong with a replica, if anything is.
func (a adviser) podProblem(o *observation) (_ Problem, found bool) {
	pod, m := o.Pod.Name, o.Metrics
	readLog := "Its log says why: " + a.KubectlHere("logs "+pod) + `. See "Log lines" in docs/operations.md.`
	switch exit := lastCrash(o); {
	case exit != nil:
		return a.crash(o, exit), true
	case o.notReady != nil:
		return Problem{"pod-not-ready", o.notReady.Error(), "If it is not just starting, see " + a.KubectlHere("describe pod "+pod) + "."}, true
	case o.wrongAnswer != nil:
		return Problem{"wrong-answer", o.wrongAnswer.Error(), "Look for a recent edit to its Corefile, and for errors in its log."}, true
	case o.MetricsErr != nil:
		return Problem{codeNoMetrics, o.MetricsErr.Error(), "The Corefile needs the prometheus plugin, and you need to be able to port-forward."}, true
	case !m.Podptr && a.state.Installed() && !clusterdns.Installed(o.Pod):
		return Problem{codeAbsent, "pod " + pod + " runs without podptr", byInstall(a.Cluster, a.state, "leaves only podptr's pods", "Set the replicas of its Deployment to 0")}, true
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
		if s.Name == o.Container().Name && exit != nil && exit.Reason != "Unknown" && (!s.Ready || time.Since(exit.FinishedAt.Time) < recentCrash) {
			return exit
		}
	}
	return nil
}

func (a adviser) crash(o *observation, exit *corev1.ContainerStateTerminated) Problem {
	p := Problem{
		Code:   "pod-crashes",
		Cause:  fmt.Sprintf("pod %s crashed at %s with code %d (%s)", o.Pod.Name, exit.FinishedAt.UTC().Format(time.RFC3339), exit.ExitCode, exit.Reason),
		Remedy: "Mend what its log names: " + a.KubectlHere("logs --previous "+o.Pod.Name) + ".",
	}
	if poll.IsPermanent(o.notReady) { // it is still down, and the diagnosis has the end of its log
		p.Cause = o.notReady.Error()
	}
	if exit.Reason == "OOMKilled" {
		p.Remedy = "Raise its Deployment's memory limit; docs/performance.md has the rule."
	}
	return p
}

// newerCoreDNS returns a warning if the cluster's own image has a later release than the one that podptr's is built on.
func (a adviser) newerCoreDNS() []string {
	own := a.state.Original
	if a.state.Standalone() && a.dns.Cluster != nil {
		own = a.dns.Cluster.Deployment
	} else if !a.state.Installed() {
		return nil
	}
	if own == nil {
		return nil
	}
	config, err := clusterdns.FindConfig(&own.Spec.Template.Spec)
	theirs := clusterdns.ReleaseIn(own.Spec.Template.Spec.Containers[config.Container].Image)
	for _, o := range a.server.Replicas {
		if ours, _ := version.ParseGeneric(o.Metrics.Version); err == nil && theirs != nil && ours != nil && o.Metrics.Podptr && ours.LessThan(theirs) {
			return []string{fmt.Sprintf(`Deployment %s has CoreDNS %s, and podptr's image only %s, so it may lack security fixes; see "Security releases" in docs/building.md`, own.Name, theirs, ours)}
		}
	}
	return nil
}
