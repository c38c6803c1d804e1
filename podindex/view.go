package podindex

import (
	"net/netip"
	"slices"
	"time"
)

// View reads an index as if only some Services could have members,
// so that users with different filters can share one index.
type View struct {
	ix    *Index
	admit func(namespace, service string) bool
}

// View returns a view in which only the Services that admit accepts have members.
// admit runs with the index locked, so it must be quick and must not call the index.
func (ix *Index) View(admit func(namespace, service string) bool) View {
	return View{ix: ix, admit: admit}
}

// Member is a pod that a headless Service gives a name.
type Member struct {
	Name      string // HOSTNAME.SERVICE.NAMESPACE; empty in the zero Member
	Service   string
	Namespace string
	Published bool // the Service wants the name to resolve before the pod is ready
}

// Address is what is known of an address at one moment.
type Address struct {
	// Member is the member that the address belongs to, if any. A Service's or node's address is no member's.
	Member Member
	// Namespace is that of the pod whose claim on the address wins, if any.
	Namespace string
	// Free says that the address is no Service's or node's, and that every claim on it is stale:
	// that of a terminating pod, unless it is a member that still runs within its grace period.
	// A free address can therefore still have a Member.
	Free bool
	// Pending says that the address is free while some member is starting, which may already be using it.
	Pending bool
}

// Lookup does not allocate, and takes the same time in a cluster of any size.
func (v View) Lookup(addr netip.Addr) Address {
	key := ipOf(addr)
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	if v.ix.reserved(key) {
		return Address{}
	}
	a := Address{Free: true}
	if p := v.ix.owners[key]; p != nil {
		a.Namespace = p.namespace()
		if v.isMember(p) {
			a.Member = memberOf(p)
		}
		a.Free = !v.hasLiveClaim(p) && !slices.ContainsFunc(v.ix.otherClaims[key], v.hasLiveClaim)
	}
	a.Pending = a.Free && v.anyStarting()
	return a
}

// Concerns is a test at a third of Lookup's cost, for the many addresses that have nothing to do
// with members. If it is false, Lookup would give no Member and not Pending.
func (v View) Concerns(addr netip.Addr) bool {
	v.ix.mu.RLock()
	p := v.ix.owners[ipOf(addr)]
	concerns := p != nil && p.candidate != nil || len(v.ix.starting) > 0
	v.ix.mu.RUnlock()
	return concerns
}

// Addresses returns the member called name, in any letter case, and its addresses in the families
// of its Service, sorted. Pods may share a name. It does not allocate if there is no such member.
func (v View) Addresses(name string) (Member, []netip.Addr) {
	var lower [3*63 + 2]byte // three labels
	if len(name) > len(lower) {
		return Member{}, nil
	}
	for i := range copy(lower[:], name) {
		if c := lower[i]; 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}

	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	pods := v.ix.names[string(lower[:len(name)])]
	if len(pods) == 0 || !v.isMember(pods[0]) {
		return Member{}, nil
	}
	var addrs []netip.Addr
	for _, p := range pods {
		for family, a := range p.addrs {
			if p.candidate.group.service.families[family] && v.ix.owners[a] == p && !v.ix.reserved(a) {
				addrs = append(addrs, a.addr())
			}
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return memberOf(pods[0]), addrs
}

// StartingIn reports whether a member in namespace has been without an address since it was
// scheduled, less than ten minutes ago.
func (v View) StartingIn(namespace string) bool {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	return v.startingIn(namespace)
}

// NearPod reports whether addr is in the same /16 or /48 as some pod's address.
func (v View) NearPod(addr netip.Addr) bool {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	return v.ix.blocks[ipOf(addr).block()] > 0
}

// HostsPeer reports whether addr is a node that runs a member in a namespace where one is starting.
func (v View) HostsPeer(addr netip.Addr) bool {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	if n := v.ix.nodes[ipOf(addr)]; n != nil {
		for g := range n.members {
			if v.admits(g) && v.startingIn(g.key.namespace) {
				return true
			}
		}
	}
	return false
}

// Count returns the number of members, and how many of them are starting.
// Its time grows with the number of headless Services.
func (v View) Count() (members, starting int) {
	// The filter can be slow, and would hold up events and, behind them, every lookup.
	v.ix.mu.RLock()
	groups := make([]group, 0, len(v.ix.groups))
	for _, g := range v.ix.groups {
		groups = append(groups, *g)
	}
	v.ix.mu.RUnlock()
	for _, g := range groups {
		if v.admits(&g) {
			members += g.members
			starting += g.starting
		}
	}
	return members, starting
}

func (v View) admits(g *group) bool { return v.admit(g.key.namespace, g.key.service) }

func (v View) isMember(p *pod) bool {
	return p.candidate != nil && p.candidate.member && v.admits(p.candidate.group)
}

// hasLiveClaim reports whether p's claims are not stale.
func (v View) hasLiveClaim(p *pod) bool {
	return !p.terminating || v.isMember(p) && time.Now().Unix() < p.candidate.staleAt
}

func (v View) startingIn(namespace string) bool {
	for g := range v.ix.starting[namespace] {
		if v.admits(g) {
			return true
		}
	}
	return false
}

func (v View) anyStarting() bool {
	for namespace := range v.ix.starting {
		if v.startingIn(namespace) {
			return true
		}
	}
	return false
}

func (ix *Index) reserved(a ip) bool { return ix.nodes[a] != nil || ix.clusterIPs[a] > 0 }

func memberOf(p *pod) Member {
	c := p.candidate
	return Member{Name: c.name, Service: c.group.key.service, Namespace: c.group.key.namespace, Published: c.group.service.published}
}
