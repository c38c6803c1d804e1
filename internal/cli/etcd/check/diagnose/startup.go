package diagnose

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
)

// This file says when a diagnosis may only be true for the moment, so that the caller should look again.

// MayBeRecovering reports whether the diagnosis rests on lines in the members' logs that can outlast their cause.
func MayBeRecovering(facts *evidence.Facts) bool {
	e := etcd{facts, healthOf(facts)}
	if e.state != Fails || !e.Any((*member).LogsFailures) {
		return false
	}
	onlyLogsFail := len(e.down) == 0 && !slices.ContainsFunc(applyRules(etcd{facts, health{state: Works}}), fault.isError)
	return onlyLogsFail || mayRefuseADeletedPod(e)
}

// MayBeSettling reports whether etcd may have formed, while Kubernetes and DNS have yet to catch up with a new member.
// A member can have a leader before the kubelet reports it, and long before DNS caches forget that it did not exist.
func MayBeSettling(facts *evidence.Facts) bool {
	e := etcd{facts, healthOf(facts)}
	statusLags := func(m *member) bool {
		if e.isDown(m) {
			return m.Status().State.Running == nil && m.PortErr == nil
		}
		initializing := m.Status().Name != m.Etcd.Container.Name
		return isNew(e, m) && (lacksAddress(m) || m.Status().State.Waiting != nil || initializing)
	}
	mayHaveLeader := func(m *member) bool {
		logWouldTell := m.Log.Leadership != etcdlog.LeadershipUnknown || !runsEtcd(m)
		return statusLags(m) || !e.isDown(m) && (m.Log.Leadership == etcdlog.HasLeader || !logWouldTell)
	}
	if !e.All(mayHaveLeader) {
		return false
	}
	faults := applyRules(etcd{facts, health{state: Works}})
	if slices.ContainsFunc(faults, func(f fault) bool { return f.isError() && !f.mayPass }) {
		return false
	}
	failsWhileNew := e.state == Fails && e.Any(func(m *member) bool { return isNew(e, m) })
	return failsWhileNew || e.Any(statusLags) || slices.ContainsFunc(faults, func(f fault) bool { return f.mayPass })
}

// isNew reports whether m has only just started, or become ready.
func isNew(e etcd, m *member) bool {
	return !hadTime(e.Facts, m) || e.Now.Sub(trueSince(m.Pod, corev1.PodReady)) < timeToStart
}

// mayBeCached reports whether the reply in o can be from before DNS learnt of m.
func mayBeCached(e etcd, m *member, o lookup) bool {
	const lag = 5 * time.Second // from the pod's status to DNS
	return isNew(e, m) || e.Now.Sub(trueSince(m.Pod, corev1.PodReady)) < o.MissTTL+lag
}
