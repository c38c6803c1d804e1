package podindex

import (
	"cmp"
	"time"

	"github.com/podptr/podptr/internal/membership"
)

// start is one member's time between being bound to a node and having an address.
type start struct {
	pod    *pod   // its latest record
	number uint64 // greater for a start that began later
	expiry *time.Timer
}

func (ix *Index) markPodsListed() {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.podsListed = true
}

// awaitsAddress reports whether p, which may be nil, is starting if it is a member and its time is not up.
func (p *pod) awaitsAddress() bool {
	return p != nil && p.candidate != nil && p.candidate.bound && p.addrs == ipPair{}
}

// timeStart notes in next, the record that follows old, when its start began by our own clock.
// The API server's timestamps serve only for the first list, since its clock may be far from ours.
func (ix *Index) timeStart(old, next *pod) {
	switch {
	case !next.awaitsAddress():
	case old.awaitsAddress() && old.uid == next.uid:
		next.candidate.sawStart = old.candidate.sawStart
	case ix.podsListed && next.doubt == noDoubt:
		next.candidate.sawStart = time.Now()
	}
}

// beginStart is called for each new record of a member without an address. A known UID continues its start.
func (ix *Index) beginStart(p *pod) {
	c, g := p.candidate, p.candidate.group
	began := cmp.Or(c.sawStart, time.Unix(c.scheduled, 0))
	left := min(time.Until(began.Add(membership.MaxStart)), membership.MaxStart) // capped for a control plane whose clock is ahead of ours
	if !c.bound || left <= 0 {
		return
	}
	if s := g.starts[p.uid]; s != nil {
		s.pod = p
		s.expiry.Reset(left)
		return
	}
	ix.startsVersion++
	s := &start{pod: p, number: ix.startsVersion}
	s.expiry = time.AfterFunc(left, func() {
		ix.mu.Lock()
		defer ix.mu.Unlock()
		ix.endStart(s.pod)
	})
	if g.starts == nil {
		g.starts = map[uid]*start{}
	}
	g.starts[p.uid], g.latestStart = s, s.number
	ix.starting[g] = struct{}{}
}

// endStart does nothing unless p is the latest record of a starting member.
func (ix *Index) endStart(p *pod) {
	g := p.candidate.group
	s := g.starts[p.uid]
	if s == nil || s.pod != p {
		return
	}
	s.expiry.Stop()
	delete(g.starts, p.uid)
	ix.notify(subject{name: p.candidate.name})
	if len(g.starts) == 0 {
		delete(ix.starting, g)
		ix.startsVersion++
		ix.notifyAll()
	}
}
