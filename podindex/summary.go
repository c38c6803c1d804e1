package podindex

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// This file has a view's questions about starting members.

// summaryLifetime bounds how long a view misses a change in its filter, which no event announces.
const summaryLifetime = 250 * time.Millisecond

// Starts sums up the members that are starting.
type Starts struct {
	Any bool
	// EtcdServices lists the etcd Services that have a starting member. Callers share the list, and must not change it.
	EtcdServices []Service
	// LatestEtcd is the number of the latest start in an etcd Service that has a starting member now.
	LatestEtcd uint64
	// AnyEtcdHasJoiner says that some etcd Service has both a starting member and one with an address.
	AnyEtcdHasJoiner bool
}

// Starts takes the same time however many members are starting.
func (v View) Starts() Starts {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	return v.starts().Starts
}

// StartingIn returns the starting members of some Services, the latest first.
func (v View) StartingIn(services ...Service) []Member {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	var starts []*start
	for _, service := range services {
		if g := v.ix.groups[service]; g != nil && v.admits(g) {
			starts = slices.AppendSeq(starts, maps.Values(g.starts))
		}
	}
	return latestFirst(starts)
}

// announcers needs the index's lock; see Survey.Announcers.
func (v View) announcers(a ip) []Member {
	var starts []*start
	for _, p := range v.ix.announcers[a] {
		g := p.candidate.group
		if s := g.starts[p.uid]; s != nil && v.admits(g) && v.isEtcd(g) {
			starts = append(starts, s)
		}
	}
	return latestFirst(starts)
}

// latestFirst returns the member of each start once.
func latestFirst(starts []*start) (members []Member) {
	slices.SortFunc(starts, func(a, b *start) int { return cmp.Compare(b.number, a.number) })
	for _, s := range slices.Compact(starts) {
		members = append(members, memberOf(s.pod))
	}
	return members
}

// StartOf returns the number of m's start, or 0 if m is not starting.
func (v View) StartOf(m Member) (number uint64) {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	for _, p := range v.ix.names[m.Name] {
		if s := p.candidate.group.starts[p.uid]; s != nil && v.isMember(p) {
			number = max(number, s.number)
		}
	}
	return number
}

// startSummary is where members are starting, as far as a view admits them. It never changes.
type startSummary struct {
	Starts
	version uint64 // the index's startsVersion
	expires time.Time

	groups     map[*group]struct{}
	namespaces map[string]bool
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
	s := &startSummary{version: v.ix.startsVersion, groups: make(map[*group]struct{}, len(v.ix.starting)), namespaces: map[string]bool{}}
	for g := range v.ix.starting {
		if !v.admits(g) {
			continue
		}
		s.groups[g], s.namespaces[g.key.Namespace] = struct{}{}, true
		s.Any = true
		if v.isEtcd(g) {
			s.EtcdServices = append(s.EtcdServices, g.key)
			s.LatestEtcd = max(s.LatestEtcd, g.latestStart)
			s.AnyEtcdHasJoiner = s.AnyEtcdHasJoiner || g.addressed > 0
		}
	}
	s.expires, v.cache.latest = time.Now().Add(summaryLifetime), s
	return s
}

func (s *startSummary) has(g *group) bool {
	_, ok := s.groups[g]
	return ok
}
