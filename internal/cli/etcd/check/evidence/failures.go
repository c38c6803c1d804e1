package evidence

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
)

// A failure in a --log file goes on if its time is within freshWindow of the clock here.
const freshWindow = time.Minute

// When says whether something in a log still happens.
type When int

const (
	// Ended is for what the members no longer log, or have recovered from.
	Ended When = iota
	// Unconfirmed is for what an old --log file ends in, if the members' own logs are not there to tell whether it has stopped.
	Unconfirmed
	// Ongoing is for what was logged in the last seconds.
	Ongoing
)

// A Failure is a sign in a log, other than a refusal, that members cannot work together.
type Failure struct {
	Text string
	When When
	// By is the member in whose own log it goes on, or nil. From is the member whose connection was rejected, or nil.
	By, From *Member
}

// Log is what a member's own log shows.
type Log struct {
	Err error // why it could not be read
	// FromEtcd is set if etcd itself has written to it.
	FromEtcd bool
	// Restarted is set if etcd has started in the last seconds.
	Restarted bool
	// Exited is set if it ends in etcd's exit, which the pod's status may not show yet.
	Exited bool
	// Exit is the last error of the container that has ended last or, if none has, of the one that runs.
	Exit       etcdlog.Exit
	Leadership etcdlog.Leadership
}

// readLogs reads the members' logs and the --log file.
func (g *gatherer) readLogs(ctx context.Context) {
	texts := make([]logText, len(g.Members))
	var group sync.WaitGroup
	for i, m := range g.Members {
		group.Go(func() { texts[i] = fetchLog(ctx, g.cluster.Client, m) })
	}
	group.Wait()

	var allHistory []byte
	for i, m := range g.Members {
		g.learnFrom(m, texts[i])
		allHistory = append(append(allHistory, texts[i].previous...), texts[i].history...)
	}
	if unread := func(m *Member) bool { return m.Log.Err != nil }; g.Any(unread) {
		g.note("Could not read the log of %s, so failures may go unseen: %v.", g.PodNames(unread), g.Find(unread).Log.Err)
	}
	history := g.summarize(allHistory, nil)
	if g.Given.Log != nil {
		history = *g.Given.Log
	}
	g.noteHistory(history)
	if g.Any((*Member).LogsFailures) {
		g.add(history, nil, func(etcdlog.Occurrences) When { return Ended })
		for i, m := range g.Members {
			recent := g.summarize(texts[i].recent, m)
			g.Recovering, m.Log.Restarted = g.Recovering || recent.Recovery, m.Log.FromEtcd && recent.Version != ""
			g.add(recent, m, func(etcdlog.Occurrences) When { return Ongoing })
		}
		return
	}
	g.add(history, nil, func(o etcdlog.Occurrences) When {
		switch {
		case o.Recovered:
			return Ended
		case g.Now.Sub(o.Last) < freshWindow:
			return Ongoing
		}
		return Unconfirmed
	})
}

// add records what a log shows. A refusal that is known already keeps its count.
func (g *gatherer) add(log etcdlog.Summary, by *Member, when func(etcdlog.Occurrences) When) {
	for _, r := range log.Refusals {
		if i := slices.IndexFunc(g.Refusals, func(known Refusal) bool { return known.Addr == r.Addr }); i >= 0 {
			g.Refusals[i].When, g.Refusals[i].DNSNames = when(r.Occurrences), r.DNSNames
		} else {
			g.Refusals = append(g.Refusals, Refusal{Refusal: r, When: when(r.Occurrences)})
		}
	}
	for _, f := range log.Failures {
		// Rejected connections are also those of clients and scanners, and of the probe, which comes from loopback.
		if !f.From.IsValid() || g.MemberAt(f.From) != nil {
			g.Failures = append(g.Failures, Failure{Text: f.Text, When: when(f.Occurrences), By: by, From: g.MemberAt(f.From)})
		}
	}
}

// summarize reads the log of m, or of several members if that is nil. A connection from m's own
// address is not a peer's but a sidecar's, which older releases log in the same words.
func (g *gatherer) summarize(log []byte, m *Member) etcdlog.Summary {
	summary, err := etcdlog.Read(bytes.NewReader(log))
	if err != nil {
		g.note("Could not read a member's log: %v.", err)
	}
	summary.Failures = slices.DeleteFunc(summary.Failures, func(f etcdlog.Failure) bool { return m != nil && g.MemberAt(f.From) == m })
	return summary
}

// learnFrom sets a member's Log, and its release.
func (g *gatherer) learnFrom(m *Member, text logText) {
	head, history := g.summarize(text.head, m), g.summarize(text.history, m)
	m.Log = Log{Err: text.err, FromEtcd: head.FromEtcd || g.summarize(text.recent, m).FromEtcd || history.FromEtcd}
	m.Log.Exited, m.Log.Exit, m.Log.Leadership = history.Exited, lastError(history, text.history), history.Leadership
	if m.Status().State.Running != nil && text.previous != nil && !history.Exited {
		m.Log.Exit = lastError(g.summarize(text.previous, m), text.previous)
	}
	// A member without a leader logs an election every few seconds.
	if m.Log.Leadership == etcdlog.LeadershipUnknown && m.LogsFailures() && m.Etcd.Setting("log-level") != "warn" {
		m.Log.Leadership = etcdlog.HasLeader
	}
	if !m.LogsFailures() && text.err == nil {
		g.note("A member's log has no line of etcd's, or leaves out its warnings, so failures may go unseen.")
	}
	if g.Given.Log != nil && m.Release == nil {
		head.Version = cmp.Or(head.Version, g.Given.Log.Version)
	}
	if release, err := version.ParseGeneric(head.Version); err == nil {
		m.Release = release
	}
}

func (g *gatherer) noteHistory(history etcdlog.Summary) {
	switch {
	case g.Given.Log != nil && !history.HasText:
		g.note("The log is empty.")
	case g.Given.Log != nil && len(history.Refusals)+len(history.Failures) == 0:
		g.note("The log has no refusal of a source address. Those are logged by the member that accepts a connection, not by the one that exits.")
	case history.Overflow:
		g.note("Only the first %d addresses in the log are shown.", etcdlog.MaxAddresses)
	}
}
