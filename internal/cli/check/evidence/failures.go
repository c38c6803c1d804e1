package evidence

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/check/evidence/etcdlog"
)

const (
	// A failure in a --log file goes on if its time is within freshWindow of the clock here.
	freshWindow = time.Minute
	// lastWords is how many lines are kept from the end of a member's log.
	lastWords = 3
)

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
}

// Log is what a member's own log shows.
type Log struct {
	Err error // why it could not be read
	// ShowsFailures is set if any failure between peers would be in it.
	ShowsFailures bool
	// Restarted is set if etcd has started in the last seconds.
	Restarted bool
	LastWords []string
}

// readLogs reads the members' logs and the --log file.
func (g *gatherer) readLogs(ctx context.Context) {
	texts := make([]logText, len(g.Members))
	var group sync.WaitGroup
	for i, m := range g.Members {
		group.Go(func() { texts[i] = fetchLog(ctx, g.cluster.Client, m) })
	}
	group.Wait()

	var allHistory, allRecent []byte
	for i, m := range g.Members {
		g.learnFrom(m, texts[i])
		allHistory, allRecent = append(allHistory, texts[i].history...), append(allRecent, texts[i].recent...)
	}
	if unread := func(m *Member) bool { return m.Log.Err != nil }; g.Any(unread) {
		g.note("Could not read the log of %s, so failures may go unseen: %v.", g.PodNames(unread), g.Find(unread).Log.Err)
	}
	history, recent := g.summarize(allHistory), g.summarize(allRecent)
	if g.Given.Log != nil {
		history = *g.Given.Log
	}
	g.noteHistory(history)
	if g.Any(func(m *Member) bool { return m.Log.ShowsFailures }) {
		g.Recovering = recent.Recovery
		g.add(history, func(etcdlog.Occurrences) When { return Ended })
		g.add(recent, func(etcdlog.Occurrences) When { return Ongoing })
		return
	}
	g.add(history, func(o etcdlog.Occurrences) When {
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
func (g *gatherer) add(log etcdlog.Summary, when func(etcdlog.Occurrences) When) {
	for _, r := range log.Refusals {
		if i := slices.IndexFunc(g.Refusals, func(known Refusal) bool { return known.Addr == r.Addr }); i >= 0 {
			g.Refusals[i].When, g.Refusals[i].DNSNames = when(r.Occurrences), r.DNSNames
		} else {
			g.Refusals = append(g.Refusals, Refusal{Refusal: r, When: when(r.Occurrences)})
		}
	}
	for _, f := range g.betweenMembers(log.Failures) {
		g.Failures = append(g.Failures, Failure{Text: f.Text, When: when(f.Occurrences)})
	}
}

func (g *gatherer) summarize(log []byte) etcdlog.Summary {
	summary, err := etcdlog.Read(bytes.NewReader(log))
	if err != nil {
		g.note("Could not read a member's log: %v.", err)
	}
	return summary
}

// betweenMembers leaves out the rejected connections of others than members: those of clients and
// scanners, and the one that probing the peer port leaves, which comes from loopback.
func (g *gatherer) betweenMembers(failures []etcdlog.Failure) []etcdlog.Failure {
	return slices.DeleteFunc(slices.Clone(failures), func(f etcdlog.Failure) bool { return f.From.IsValid() && g.MemberAt(f.From) == nil })
}

// learnFrom sets a member's Log, and its release.
func (g *gatherer) learnFrom(m *Member, text logText) {
	head := g.summarize(text.head)
	m.Log = Log{Err: text.err, ShowsFailures: head.HasText && !m.Etcd.HidesFailures(), Restarted: g.summarize(text.recent).Version != ""}
	if !m.Log.ShowsFailures && text.err == nil {
		g.note("A member's log is empty, or leaves out etcd's warnings, so failures may go unseen.")
	}
	if g.Given.Log != nil && m.Release == nil {
		head.Version = cmp.Or(head.Version, g.Given.Log.Version)
	}
	if release, err := version.ParseGeneric(head.Version); err == nil {
		m.Release = release
	}
	failures := g.betweenMembers(g.summarize(text.history).Failures)
	for _, f := range failures[max(0, len(failures)-lastWords):] {
		m.Log.LastWords = append(m.Log.LastWords, f.Text)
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
