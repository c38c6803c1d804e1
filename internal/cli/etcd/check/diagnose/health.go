package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
)

// State says whether an etcd works.
type State string

// The states.
const (
	Works   State = "works"
	Fails   State = "fails"
	Unknown State = "unknown"
)

// timeToStart is how long a pod may take to start etcd. Images' scripts wait for DNS, or restore data.
const timeToStart = time.Minute

// health is the state, and what it rests on.
type health struct {
	state State
	down  []*member // whose etcd has crashed, or has not started in time
	// failures are the signs of failure that go on, other than refusals. They include the last errors of those that are down.
	failures lines
	refused  []netip.Addr // the addresses whose refusal goes on
	// unseen is set if the state is unknown for want of something that should have been there to see.
	unseen error
}

// healthOf is the one place that decides whether an etcd works. It goes by positive evidence only.
func healthOf(f *evidence.Facts) (h health) {
	for _, m := range f.Members {
		if whyDown(f, m) != "" {
			h.down, h.failures = append(h.down, m), appendNew(h.failures, lastWords(m)...)
		}
	}
	h.failures = appendNew(h.failures, failuresThatAre(f, evidence.Ongoing)...)
	for _, r := range refusalsThatAre(f, evidence.Ongoing) {
		if r.Source != evidence.OwnerPod || evidence.BelongsTo(r.Pod, f.Service) { // another pod is no peer
			h.refused = append(h.refused, r.Addr)
		}
	}
	logged := f.Any((*member).LogsFailures)
	switch h.state = Fails; {
	case f.Given.Failure != "":
		h.failures = append(h.failures, f.Given.Failure)
	case len(h.down)+len(h.failures)+len(h.refused) > 0:
	case !f.Recovering && f.Any(func(m *member) bool { return m.Log.Restarted }):
		h.failures = lines{"a member has just started, and knows no leader"}
	case !logged && f.All(func(m *member) bool {
		return hasProbe(m) && hadTime(f, m) && m.Status().State.Running != nil && !m.Status().Ready
	}):
		h.failures = lines{"no member passes its readiness probe"}
	// That no failure goes on must have been seen too: in a log, by the readiness probes, or because there is no peer.
	case f.All(runsEtcd) && (logged || f.All(passesProbe) || alone(f)):
		h.state = Works
	default:
		h.state, h.unseen = Unknown, whatIsUnseen(f)
	}
	return h
}

func lacksAddress(m *member) bool { return len(m.Addrs) == 0 }
func hasProbe(m *member) bool     { return m.Etcd.Container.ReadinessProbe != nil }
func passesProbe(m *member) bool  { return hasProbe(m) && m.Status().Ready }

// runsEtcd reports whether etcd itself is seen to run, and not only a script that is to start it, or another program.
// Any program can answer on a port and pass a probe, so those count only where etcd's own lines could not have been seen.
func runsEtcd(m *member) bool {
	mayBeEtcd := m.Etcd.HasPeerSettings() || m.Etcd.Likeness > 0 && (m.Log.Err != nil || m.Etcd.HidesFailures())
	return m.Log.FromEtcd || mayBeEtcd && (m.PortErr == nil || passesProbe(m))
}

// lastWords are a member's last error, and the failed attempts that led to it.
func lastWords(m *member) lines {
	if m.Log.Exit.Reason == "" {
		return nil
	}
	return append(slices.Clone(m.Log.Exit.Attempts), m.Log.Exit.Reason)
}

// Quorum says whether the cluster can serve requests.
type Quorum string

// The values.
const (
	QuorumKept    Quorum = "kept"
	QuorumLost    Quorum = "lost"
	QuorumUnknown Quorum = "unknown"
)

// quorumOf goes by the members' leaders, since the pods need not be the members that etcd counts.
func quorumOf(e etcd) Quorum {
	lacksLeader := func(m *member) bool {
		return e.isDown(m) || m.Log.Leadership == etcdlog.Starting || m.Log.Leadership == etcdlog.Electing
	}
	switch {
	case e.Any(func(m *member) bool { return !e.isDown(m) && m.Log.Leadership == etcdlog.HasLeader }):
		return QuorumKept
	case e.All(lacksLeader):
		return QuorumLost
	}
	return QuorumUnknown
}

// alone reports whether this is a cluster of one, whom nobody dials.
func alone(f *evidence.Facts) bool { return len(f.EtcdNames()) == 1 }

func hadTime(f *evidence.Facts, m *member) bool {
	since := cmp.Or(m.Pod.Status.StartTime, &m.Pod.CreationTimestamp).Time
	if running := m.Status().State.Running; running != nil {
		since = running.StartedAt.Time
	}
	return f.Now.Sub(since) > timeToStart
}

func whatIsUnseen(f *evidence.Facts) error {
	silent := func(m *member) bool { return m.Status().State != corev1.ContainerState{} && !runsEtcd(m) }
	// Unlike a missing permission, a log that is late is often the work of the very failures that it would show.
	late := func(m *member) bool { return errors.Is(m.Log.Err, context.DeadlineExceeded) }
	switch {
	case f.Any(lacksAddress):
		return fmt.Errorf("could not check %s: no address yet", f.PodNames(lacksAddress))
	case f.Any(silent):
		return fmt.Errorf("saw no sign of etcd in %s: no line of etcd's in the log, and no etcd that answers on the peer port or passes a readiness probe", f.PodNames(silent))
	case f.Any(late):
		return fmt.Errorf("the log of %s did not arrive in time", f.PodNames(late))
	case len(failuresThatAre(f, evidence.Unconfirmed)) > 0 && !anyRace(etcd{Facts: f}):
		return errors.New("could not tell whether the failures in the log have ended")
	}
	return f.DNSErr
}

func failuresThatAre(f *evidence.Facts, when evidence.When) (texts []string) {
	for _, failure := range f.Failures {
		if failure.When == when {
			texts = appendNew(texts, failure.Text)
		}
	}
	return texts
}

func refusalsThatAre(f *evidence.Facts, when evidence.When) []evidence.Refusal {
	return slices.DeleteFunc(slices.Clone(f.Refusals), func(r evidence.Refusal) bool { return r.When != when })
}

// isRefused reports whether a refusal of m goes on.
func isRefused(e etcd, m *member) bool {
	return slices.ContainsFunc(e.refused, func(addr netip.Addr) bool { return e.MemberAt(addr) == m })
}
