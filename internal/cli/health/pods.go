package health

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube/poll"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// recentCrash is how long a pod that has come back still counts as crashing. It is when the kubelet resets its back-off.
const recentCrash = 10 * time.Minute

// podProblem returns the gravest thing that is wrong with a replica, if anything is.
func podProblem(a remedy.Advisor, s *clusterdns.Server, o *clusterdns.Observation) []remedy.Problem {
	one := func(code, cause string, fix ...remedy.Step) []remedy.Problem {
		return []remedy.Problem{{Code: code, Cause: cause, Fix: fix}}
	}
	pod, m := o.Pod.Name, o.Metrics
	readLog := remedy.Look(`Its log says why; see "Log lines" in docs/operations.md:`, a.KubectlAt(s, "logs "+pod))
	switch exit := lastCrash(o); {
	case exit != nil:
		cause := fmt.Sprintf("pod %s crashed at %s with code %d (%s)", pod, exit.FinishedAt.UTC().Format(time.RFC3339), exit.ExitCode, exit.Reason)
		if poll.IsPermanent(o.NotReady) { // it is still down, and the diagnosis has the end of its log
			cause = o.NotReady.Error()
		}
		if exit.Reason == "OOMKilled" {
			return one("pod-crashes", cause, remedy.Say(`Raise its Deployment's memory limit, as "Sizing the memory limit" in docs/performance.md says.`))
		}
		return one("pod-crashes", cause, remedy.Look("Correct the error that the pod's log names:", a.KubectlAt(s, "logs --previous "+pod)))
	case o.NotReady != nil:
		return one("pod-not-ready", o.NotReady.Error(), remedy.Look("If it is not just starting, see:", a.KubectlAt(s, "describe pod "+pod)))
	case o.WrongAnswer != nil:
		return one("wrong-answer", o.WrongAnswer.Error(), remedy.Say("Look for a recent edit to its Corefile, and for errors in its log."))
	case !s.ShouldHavePodptr():
	case o.MetricsErr != nil:
		return one("metrics-unreadable", o.MetricsErr.Error(), remedy.Say("The Corefile needs the prometheus plugin, and you need to be able to port-forward."))
	case !m.Podptr && s.Objects.Value().Installed() && clusterdns.Replicas(s.Objects.Value().Original) > 0 && !clusterdns.MadeByInstall(o.Pod):
		return one("podptr-absent", "pod "+pod+" runs without podptr", a.Reinstall(s, "leaves only podptr's pods")...)
	case !m.Podptr:
		return one("podptr-absent", "pod "+pod+" runs without podptr", remedy.Say("Give every pod of the Service podptr's image, and podptr in its Corefile."))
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
