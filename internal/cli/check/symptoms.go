package check

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/check/etcdlog"
)

const (
	// A failure in a --log file counts as current if its time is within freshWindow of the clock here.
	freshWindow = time.Minute
	// lastWords is how many failures are quoted from the log of a member that has stopped.
	lastWords = 3
)

// symptoms are signs that the members do not work together.
type symptoms struct {
	refusals []etcdlog.Refusal
	failures []string
}

func (s symptoms) any() bool { return len(s.refusals)+len(s.failures) > 0 }

// readLogs finds out what goes wrong now, and returns the refusals, recent or not, to explain.
func (in *inquiry) readLogs(ctx context.Context, client kubernetes.Interface) []etcdlog.Refusal {
	logs := make([]memberLog, len(in.members))
	var group sync.WaitGroup
	for i, m := range in.members {
		group.Go(func() { logs[i] = fetchLog(ctx, client, m) })
	}
	group.Wait()

	var allHistory, allRecent []byte
	for i, m := range in.members {
		in.learnFrom(m, logs[i])
		allHistory, allRecent = append(allHistory, logs[i].history...), append(allRecent, logs[i].recent...)
	}
	if i := slices.IndexFunc(logs, func(log memberLog) bool { return log.err != nil }); i >= 0 {
		unread := in.podNames(func(m *member) bool { return logs[slices.Index(in.members, m)].err != nil })
		in.note("Could not read the log of %s, so failures may go unseen: %v.", unread, logs[i].err)
	}

	history, recent := in.summarize(allHistory), in.summarize(allRecent)
	if in.given.log != nil {
		history = *in.given.log
	}
	if in.anyMember(func(m *member) bool { return m.logged }) {
		in.addRecent(recent)
	} else {
		in.addWithoutLogs(history)
	}
	in.noteHistory(history)

	refusals := slices.Clone(history.Refusals)
	for _, r := range recent.Refusals {
		if !slices.ContainsFunc(refusals, func(other etcdlog.Refusal) bool { return other.Addr == r.Addr }) {
			refusals = append(refusals, r)
		}
	}
	return refusals
}

// summarize leaves out the rejected connections of others than members: those of clients and
// scanners, and the one that probing the peer port leaves, which comes from loopback.
func (in *inquiry) summarize(log []byte) etcdlog.Summary {
	summary, err := etcdlog.Read(bytes.NewReader(log))
	if err != nil {
		in.note("Could not read a member's log: %v.", err)
	}
	summary.Failures = in.betweenMembers(summary.Failures)
	return summary
}

func (in *inquiry) betweenMembers(failures []etcdlog.Failure) []etcdlog.Failure {
	return slices.DeleteFunc(slices.Clone(failures), func(f etcdlog.Failure) bool { return f.From.IsValid() && in.memberAt(f.From) == nil })
}

// learnFrom takes a member's release from its log, and why it has stopped, if it has.
func (in *inquiry) learnFrom(m *member, log memberLog) {
	head := in.summarize(log.head)
	// Unlike a missing permission, this is often the work of the very failures that the log would show.
	if errors.Is(log.err, context.DeadlineExceeded) {
		in.incomplete = fmt.Errorf("the log of %s did not arrive in time", m.pod.Name)
	}
	if m.logged = head.HasText && !m.etcd.HidesFailures(); !m.logged && log.err == nil {
		in.note("A member's log is empty, or leaves out etcd's warnings, so failures may go unseen.")
	}
	if in.given.log != nil && m.release == nil {
		head.Version = cmp.Or(head.Version, in.given.log.Version)
	}
	if release, err := version.ParseGeneric(head.Version); err == nil {
		m.release = release
	}
	if state := m.stopped(); state != "" {
		in.current.failures = append(in.current.failures, m.pod.Name+" "+state)
		failures := in.summarize(log.history).Failures
		for _, f := range failures[max(0, len(failures)-lastWords):] {
			in.current.failures = appendNew(in.current.failures, f.Text)
		}
	}
}

func (in *inquiry) addRecent(recent etcdlog.Summary) {
	in.recovering, in.current.refusals = recent.Recovery, recent.Refusals
	for _, f := range recent.Failures {
		in.current.failures = appendNew(in.current.failures, f.Text)
	}
	if recent.Version != "" && !recent.Recovery && !in.current.any() {
		in.current.failures = []string{"a member has just started, and knows no leader"}
	}
}

// addWithoutLogs makes do with the pods' readiness and the --log file, which may be old.
func (in *inquiry) addWithoutLogs(file etcdlog.Summary) {
	if !in.anyMember(func(m *member) bool { return !m.failsReadinessProbe() }) {
		in.current.failures = append(in.current.failures, "no member passes its readiness probe")
	}
	listFor := func(o etcdlog.Occurrences) *symptoms {
		if in.now.Sub(o.Last) < freshWindow {
			return &in.current
		}
		return &in.unconfirmed
	}
	for _, r := range file.Refusals {
		if s := listFor(r.Occurrences); !r.Recovered {
			s.refusals = append(s.refusals, r)
		}
	}
	for _, f := range in.betweenMembers(file.Failures) {
		if s := listFor(f.Occurrences); !f.Recovered {
			s.failures = appendNew(s.failures, f.Text)
		}
	}
}

func (in *inquiry) noteHistory(history etcdlog.Summary) {
	switch {
	case in.given.log != nil && !history.HasText:
		in.note("The log is empty.")
	case in.given.log != nil && len(history.Refusals)+len(history.Failures) == 0:
		in.note("The log has no refusal of a source address. Those are logged by the member that accepts a connection, not by the one that exits.")
	case history.Overflow:
		in.note("Only the first %d addresses in the log are shown.", etcdlog.MaxAddresses)
	}
	if in.seenWorking() {
		in.note("The members log no failure now.")
	}
}
