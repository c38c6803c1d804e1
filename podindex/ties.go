package podindex

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
)

// Ties is what the pod or node at an address has to do with the members that are starting.
//
// An etcd peer is a member, with an address, of an etcd Service in which another member is starting.
// Starts are numbered in the order in which they began.
type Ties struct {
	// FellowIn lists the Services in which the pod is an etcd peer, or in which the node runs one.
	FellowIn []Service
	// Neighbour says that the pod is in a namespace where a member is starting.
	Neighbour bool
	// LatestOwnStart is the latest start in a Service of which the pod is a member, or the node runs one.
	LatestOwnStart uint64
	// LatestEtcdStart is the latest start in any etcd Service.
	LatestEtcdStart uint64
	// JoinAtStake says that there is an etcd peer anywhere in the view.
	JoinAtStake bool
}

// Ties considers only the Services in which a member is starting now.
func (v View) Ties(addr netip.Addr) Ties {
	key := ipOf(addr)
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	starts := v.starts()
	t := Ties{LatestEtcdStart: starts.latestEtcd, JoinAtStake: starts.joinAtStake}
	belongsTo := func(g *group, withAddress bool) {
		if !starts.has(g) {
			return
		}
		t.LatestOwnStart = max(t.LatestOwnStart, g.latestStart)
		if withAddress && v.isEtcd(g) {
			t.FellowIn = append(t.FellowIn, g.key)
		}
	}
	if n := v.ix.nodes[key]; n != nil {
		fewer := maps.Keys(n.members)
		if len(starts.groups) < len(n.members) {
			fewer = maps.Keys(starts.groups)
		}
		for g := range fewer {
			if n.members[g] > 0 {
				belongsTo(g, n.addressed[g] > 0)
			}
		}
		return t
	}
	for _, p := range v.ix.claims(key) {
		if !v.hasLiveClaim(p) {
			continue
		}
		t.Neighbour = t.Neighbour || starts.namespaces[p.namespace()]
		if v.isMember(p) {
			belongsTo(p.candidate.group, true)
		}
	}
	return t
}

// StartingEtcd returns the starting members of etcd Services, the latest first.
func (v View) StartingEtcd() []Member {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	var starts []*start
	for g := range v.starts().groups {
		if v.isEtcd(g) {
			starts = slices.AppendSeq(starts, maps.Values(g.starts))
		}
	}
	slices.SortFunc(starts, func(a, b *start) int { return cmp.Compare(b.number, a.number) })
	members := make([]Member, len(starts))
	for i, s := range starts {
		members[i] = memberOf(s.pod)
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

// StartingIn reports whether a member in namespace is starting: it was bound to a node less than
// ten minutes ago, and has no address yet.
//
// Deprecated: Use Ties, whose Neighbour says this of a pod's namespace.
func (v View) StartingIn(namespace string) bool {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	return v.starts().namespaces[namespace]
}

// HostsPeer reports whether addr is a node that runs a member in a namespace where one is starting.
//
// Deprecated: Use Ties.
func (v View) HostsPeer(addr netip.Addr) bool {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	if n := v.ix.nodes[ipOf(addr)]; n != nil {
		starts := v.starts()
		for g := range n.members {
			if starts.namespaces[g.key.Namespace] && v.admits(g) {
				return true
			}
		}
	}
	return false
}
