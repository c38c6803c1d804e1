package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// This file is about members in which etcd does not run. Their own last error decides which findings can be the cause.

// whyDown says, to follow a member's name, that it has crashed, or has not started etcd although it has had the time. Otherwise it is "".
func whyDown(f *evidence.Facts, m *member) string {
	status := m.Status()
	container := "container " + status.Name
	switch state, ended := status.State, lastTermination(m); {
	case m.Pod.DeletionTimestamp != nil: // it was told to stop
	case whyUnschedulable(m) != "":
		return "no node can take the pod"
	case state.Terminated != nil:
		return container + " has " + describeEnd(ended)
	case state.Waiting != nil && ended != nil:
		return fmt.Sprintf("%s has %s, and is in %s", container, describeEnd(ended), state.Waiting.Reason)
	case state.Waiting != nil && (status.RestartCount > 0 || hadTime(f, m)):
		return container + " does not run: " + state.Waiting.Reason
	case state.Running == nil:
	case m.Log.Exited && m.PortErr != nil:
		return "etcd has exited in " + container
	// A crash loop is also caught between two crashes.
	case ended != nil && !hadTime(f, m) && m.Log.Err == nil && m.Log.Exit.Reason != "" && !takesPartInRaft(m) && m.PortErr != nil:
		return container + " has " + describeEnd(ended) + ", and is starting again"
	case !hadTime(f, m) || runsEtcd(m):
	// Silence proves something only where a running etcd would have broken it.
	case status.Name != m.Etcd.Container.Name || hasProbe(m) && !status.Ready || m.Log.Err == nil && m.Etcd.Transparent() && !m.Etcd.HidesFailures():
		return container + " has not started etcd"
	}
	return ""
}

func takesPartInRaft(m *member) bool {
	return m.Log.Leadership == etcdlog.Electing || m.Log.Leadership == etcdlog.HasLeader
}

// lastTermination returns how the member's container last ended, or nil.
func lastTermination(m *member) *corev1.ContainerStateTerminated {
	return cmp.Or(m.Status().State.Terminated, m.Status().LastTerminationState.Terminated)
}

func describeEnd(ended *corev1.ContainerStateTerminated) string {
	if ended.Reason == "" || ended.Reason == "Error" || ended.Reason == "Completed" {
		return fmt.Sprint("exited with code ", ended.ExitCode)
	}
	return fmt.Sprintf("exited with code %d (%s)", ended.ExitCode, ended.Reason)
}

func whyUnschedulable(m *member) string {
	for _, c := range m.Pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return cmp.Or(c.Message, c.Reason)
		}
	}
	return ""
}

// kubernetesError says why Kubernetes does not run the member's container, or has killed it for its memory. Otherwise it is "".
func kubernetesError(m *member) string {
	waiting, ended := m.Status().State.Waiting, lastTermination(m)
	switch {
	case waiting != nil && waiting.Message != "" && waiting.Reason != "CrashLoopBackOff":
		return waiting.Message
	case ended != nil && ended.Reason == "OOMKilled":
		return "the container ran out of memory"
	case ended != nil && ended.Reason == "StartError":
		return ended.Message
	}
	return whyUnschedulable(m)
}

func lastError(m *member) string {
	return cmp.Or(etcdlog.Shorten(kubernetesError(m)), m.Log.Exit.Reason)
}

func (e etcd) isDown(m *member) bool { return slices.Contains(e.down, m) }

// hasCrashed reports whether m is down, and not merely waiting in a script or an init container.
func hasCrashed(e etcd, m *member) bool {
	return e.isDown(m) && (m.Status().State.Running == nil || lastTermination(m) != nil || m.Log.Exited)
}

// The kinds of error that DNS or TLS can cause, and the findings that can cause each.
var (
	failedLookup = regexp.MustCompile(`lookup \S|no such host|[Rr]esolv(e|ing)|bad address|[Uu]nknown host|service not known|\bDNS\b|[Hh]eadless service`)
	lookupCodes  = []Code{codeNoAddress, codeDNSUnreachable, codeNotAMember, codeWrongDomain}

	failedHandshake = regexp.MustCompile(`tls: |x509: |HTTP response|certificate authentication`)
	handshakeCodes  = []Code{codeCertUnusable, codeUntrusted, codeCertNotAllowed, codeNoSANs, codeShortWildcard, codeWrongDomain, codeMemberNotCovered, codeSchemeMismatch}

	// A peer that refuses a connection only closes it, or leaves it waiting.
	droppedConnection = regexp.MustCompile(`EOF|reset by peer|broken pipe|remote error|read tcp|write tcp|deadline exceeded|net/http|closed`)
)

// mayExplain reports whether a finding of this code can be why m is down.
func mayExplain(e etcd, m *member, code Code) bool {
	names := func(text string) bool {
		return failedLookup.MatchString(text) && slices.Contains(lookupCodes, code) || failedHandshake.MatchString(text) && slices.Contains(handshakeCodes, code)
	}
	switch exit := m.Log.Exit; {
	case kubernetesError(m) != "":
		return false
	case exit.Reason == "" || !hasCrashed(e, m) || strings.HasSuffix(exit.Reason, "context deadline exceeded"): // it does not say
		return true
	case !exit.NoPeerAnswered:
		return names(exit.Reason)
	case noPeerCanAnswer(e):
		return false
	default:
		return len(exit.Attempts) == 0 || slices.ContainsFunc(exit.Attempts, func(text string) bool {
			return names(text) || droppedConnection.MatchString(text) && code != codeNoAddress
		})
	}
}

// noPeerCanAnswer reports whether every member of the cluster is seen to be down or still starting.
func noPeerCanAnswer(e etcd) bool {
	return len(e.EtcdNames()) == len(e.Members) && e.All(func(m *member) bool { return e.isDown(m) || m.Log.Leadership == etcdlog.Starting })
}

// downMembers reports each member that is down and that none of the errors in faults can explain.
func downMembers(e etcd, faults []fault) (found []fault) {
	for _, m := range e.down {
		if slices.ContainsFunc(faults, func(f fault) bool { return f.isError() && mayExplain(e, m, f.code) }) {
			continue
		}
		f := ownCause(e, m)
		f.severity, f.evidence = Error, append(f.evidence, "etcd does not run in "+m.Pod.Name)
		found = append(found, f)
	}
	return found
}

// ownCause is the fault for a member that is down for another reason than DNS or TLS.
func ownCause(e etcd, m *member) fault {
	waitsForCluster := func(m *member) bool { return !e.isDown(m) || m.Log.Exit.NoPeerAnswered }
	readLog := look("Read that member's log:", logsCommand(e, m))
	switch exit := m.Log.Exit; {
	case kubernetesError(m) != "" || lacksAddress(m):
		return fault{code: codeUnexplained, reasons: lines{"Kubernetes does not run a member's container, or has stopped it. DNS and certificates are not the cause."},
			fix: steps{look("Read that pod's state and events:", e.Route.Kubectl(fmt.Sprintf("-n %s describe pod %s", e.Service.Namespace, m.Pod.Name)))}}
	case exit.NoPeerAnswered && noPeerCanAnswer(e) && e.All(waitsForCluster):
		return fault{code: codeNoCluster, fix: steps{
			say("If the members should have data, see that their volumes are mounted at --data-dir, or restore a snapshot."),
			remedy.StartNewCluster.Step().With(m.Etcd.Spell("initial-cluster-state", "new")),
		}}
	case strings.HasSuffix(exit.Reason, "member count is unequal") && m.PeerURL != nil:
		return fault{code: codeMemberListDiffers, fix: steps{
			remedy.AddMember.Step().With(fmt.Sprintf("etcdctl member add %s --peer-urls=%s", m.EtcdName(), m.PeerURL)).
				Note("If the list has it, give its --initial-cluster exactly the members in that list."),
		}}
	case exit.Reason == "":
		return fault{code: codeUnexplained, reasons: lines{"A member is down, and no error of its own could be read. Nothing that was checked explains it."}, fix: steps{readLog}}
	default:
		return fault{code: codeUnexplained, fix: steps{readLog}, evidence: slices.Clone(exit.Attempts[max(0, len(exit.Attempts)-maxQuotes):]),
			reasons: lines{"A member is down, and no present fault of DNS or of the certificates explains its last error. check knows only about those."}}
	}
}
