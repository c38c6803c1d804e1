package diagnose

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/cli/check/evidence"
)

// State says whether an etcd works.
type State string

// The states.
const (
	Works   State = "works"
	Fails   State = "fails"
	Unknown State = "unknown"
)

// health is the state, and what it rests on.
type health struct {
	state State
	// failures are the signs of failure that go on, other than refusals.
	failures []string
	refused  []netip.Addr // the addresses whose refusal goes on
	// unseen is set if, for want of something that should have been there to see, the check is no reassurance.
	unseen error
}

// healthOf is the one place that decides whether an etcd works.
func healthOf(f *evidence.Facts) (h health) {
	if f.Given.Failure != "" {
		h.failures = []string{f.Given.Failure}
	}
	for _, m := range f.Members {
		if state := stopped(m); state != "" {
			h.failures = appendNew(append(h.failures, m.Pod.Name+" "+state), m.Log.LastWords...)
		}
		if errors.Is(m.Log.Err, context.DeadlineExceeded) { // often the work of the very failures that it would show
			h.unseen = fmt.Errorf("the log of %s did not arrive in time", m.Pod.Name)
		}
	}
	if !f.Any(showsFailures) && f.All(failsReadinessProbe) {
		h.failures = append(h.failures, "no member passes its readiness probe")
	}
	h.failures = appendNew(h.failures, failuresThatAre(f, evidence.Ongoing)...)
	for _, r := range refusalsThatAre(f, evidence.Ongoing) {
		h.refused = append(h.refused, r.Addr)
	}
	if len(h.failures)+len(h.refused) == 0 && !f.Recovering && f.Any(func(m *member) bool { return m.Log.Restarted && showsFailures(m) }) {
		h.failures = []string{"a member has just started, and knows no leader"}
	}
	switch h.state = Unknown; {
	case len(h.failures)+len(h.refused) > 0:
		h.state = Fails
	case len(f.Members) > 1 && f.All(showsFailures):
		h.state = Works
	case len(failuresThatAre(f, evidence.Unconfirmed)) > 0 && !anyRace(etcd{Facts: f}):
		h.unseen = errors.New("could not tell whether the failures in the log have ended")
	}
	if pending := f.PodNames(lacksAddress); pending != "" {
		h.unseen = fmt.Errorf("could not check %s: no address yet", pending)
	}
	return h
}

func showsFailures(m *member) bool { return m.Log.ShowsFailures }

func lacksAddress(m *member) bool { return len(m.Addrs) == 0 }

// stopped says why etcd does not run in a pod that has its address, or is "".
func stopped(m *member) string {
	switch state := m.Status().State; {
	case lacksAddress(m):
	case state.Terminated != nil:
		return fmt.Sprintf("has exited with code %d", state.Terminated.ExitCode)
	case state.Waiting != nil:
		return "does not run: " + state.Waiting.Reason
	}
	return ""
}

func failsReadinessProbe(m *member) bool {
	status := m.Status()
	return m.Etcd.Container.ReadinessProbe != nil && status.State.Running != nil && !status.Ready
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
