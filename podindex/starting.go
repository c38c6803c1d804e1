package podindex

import (
	"cmp"
	"sync"
	"time"
)

const (
	// maxStart is how long a member without an address counts as starting. It covers a slow image
	// pull, and keeps a pod that is stuck for good from delaying queries for good.
	maxStart = 10 * time.Minute
	// summaryLifetime bounds how long a view misses a change in its filter, which no event announces.
	summaryLifetime = 250 * time.Millisecond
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
	case ix.podsListed && !next.terminating:
		next.candidate.sawStart = time.Now()
	}
}

// beginStart is called for each new record of a member without an address. A known UID continues its start.
func (ix *Index) beginStart(p *pod) {
	c, g := p.candidate, p.candidate.group
	began := cmp.Or(c.sawStart, time.Unix(c.scheduled, 0))
	left := min(time.Until(began.Add(maxStart)), maxStart) // capped for a control plane whose clock is ahead of ours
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

// startSummary is where members are starting, as far as a view admits them. It never changes.
type startSummary struct {
	version uint64 // the index's startsVersion
	expires time.Time

	groups      map[*group]struct{}
	namespaces  map[string]bool
	latestEtcd  uint64 // the number of the latest start in an etcd Service among the groups
	joinAtStake bool   // one of those also has a member with an address
}

// summaryCache spares each question a walk over all starting members, of which a filter may hide thousands.
type summaryCache struct {
	mu     sync.Mutex
	latest *startSummary
}

var nobodyStarts = &startSummary{}

// starts needs the index's lock.
func (v View) starts() *startSummary {
	if len(v.ix.starting) == 0 {
		return nobodyStarts
	}
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	if s := v.cache.latest; s != nil && s.version == v.ix.startsVersion && time.Now().Before(s.expires) {
		return s
	}
	s := &startSummary{version: v.ix.startsVersion, groups: map[*group]struct{}{}, namespaces: map[string]bool{}}
	for g := range v.ix.starting {
		if !v.admits(g) {
			continue
		}
		s.groups[g], s.namespaces[g.key.Namespace] = struct{}{}, true
		if v.isEtcd(g) {
			s.latestEtcd = max(s.latestEtcd, g.latestStart)
			s.joinAtStake = s.joinAtStake || g.addressed > 0
		}
	}
	s.expires, v.cache.latest = time.Now().Add(summaryLifetime), s
	return s
}

func (s *startSummary) has(g *group) bool {
	_, ok := s.groups[g]
	return ok
}
