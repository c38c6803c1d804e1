package podindex

import (
	"net/netip"
	"slices"
	"time"
)

// View reads an index as if only some Services could have members,
// so that users with different filters can share one index.
type View struct {
	ix        *Index
	admit     func(namespace, service string) bool
	namedEtcd func(namespace, service string) bool
	cache     *summaryCache
}

// View returns a view in which only the Services that admit accepts have members. Its etcd Services
// are those that namedEtcd accepts, that have port 2380, or that have a member which declares it.
//
// Both functions run with the index locked, so they must be quick and must not call the index.
// If a verdict changes, what is said of starting members follows within a quarter of a second.
func (ix *Index) View(admit, namedEtcd func(namespace, service string) bool) View {
	return View{ix: ix, admit: admit, namedEtcd: namedEtcd, cache: &summaryCache{}}
}

// Service names a headless Service.
type Service struct{ Namespace, Name string }

// Member is a pod that a headless Service gives a name.
type Member struct {
	Name      string // HOSTNAME.SERVICE.NAMESPACE; empty in the zero Member
	Service   Service
	Published bool // the Service wants the name to resolve before the pod is ready
}

// Address is what is known of an address at one moment.
type Address struct {
	// Claimants has the member that the address belongs to, if any, and then each other member with a claim that is not stale.
	// After a node's reboot, an older pod may have the address that a newer one still shows.
	// A Service's or node's address is no member's.
	Claimants []Claimant
	// Unassigned says that the address is no Service's or node's, and that every claim on it is stale.
	// A pod claims the addresses that it reports. Its claim is stale, since the address may have been
	// reused, if its node is lost; or if it is terminating, unless it is a member that still runs
	// within its grace period. An unassigned address can therefore still have a Member.
	Unassigned bool
}

// Member returns the member that the address belongs to, or the zero Member.
func (a Address) Member() Member {
	if len(a.Claimants) == 0 {
		return Member{}
	}
	return a.Claimants[0].Member
}

// Claimant is a member that an address may belong to.
type Claimant struct {
	Member
	Pod  string // the name of its pod
	Etcd bool   // whether its Service is an etcd Service
	// Live says that its claim on the address is not stale; see Address.Unassigned.
	Live bool
}

// Lookup takes the same time in a cluster of any size. It allocates only for a member's address.
func (v View) Lookup(addr netip.Addr) Address {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	return v.lookup(ipOf(addr))
}

func (v View) lookup(key ip) Address {
	a, owner := Address{Unassigned: true}, v.ix.owner(key)
	if owner == nil {
		return Address{Unassigned: !v.ix.reserved(key)}
	}
	for p := range v.ix.claims(key) {
		live := v.hasLiveClaim(p)
		a.Unassigned = a.Unassigned && !live
		if v.isClaimant(p, owner) {
			a.Claimants = append(a.Claimants, Claimant{Member: memberOf(p), Pod: p.name(), Etcd: v.isEtcd(p.candidate.group), Live: live})
		}
	}
	return a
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
			if owner := v.ix.owner(a); owner != nil && p.candidate.group.service.families[family] && v.isClaimant(p, owner) {
				addrs = append(addrs, a.addr())
			}
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return memberOf(pods[0]), slices.Compact(addrs)
}

// InPodBlock reports whether addr is in the same /16 or /48 as some pod's address.
func (v View) InPodBlock(addr netip.Addr) bool {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	return v.inPodBlock(ipOf(addr))
}

func (v View) inPodBlock(a ip) bool { return v.ix.blocks[a.block()] > 0 }

// Count returns the number of members, and how many of them are starting.
// Its time grows with the number of headless Services.
func (v View) Count() (members, starting int) {
	// The filter can be slow, and would hold up events and, behind them, every lookup.
	v.ix.mu.RLock()
	type counts struct{ members, starting int }
	byService := make(map[Service]counts, len(v.ix.groups))
	for key, g := range v.ix.groups {
		byService[key] = counts{g.members, len(g.starts)}
	}
	v.ix.mu.RUnlock()
	for key, c := range byService {
		if v.admit(key.Namespace, key.Name) {
			members += c.members
			starting += c.starting
		}
	}
	return members, starting
}

func (v View) admits(g *group) bool { return v.admit(g.key.Namespace, g.key.Name) }

func (v View) isMember(p *pod) bool {
	return p.candidate != nil && p.candidate.member && v.admits(p.candidate.group)
}

// hasLiveClaim reports whether p probably still has its addresses; see Address.Unassigned.
func (v View) hasLiveClaim(p *pod) bool {
	return p.doubt == noDoubt || p.doubt == terminating && v.isMember(p) && time.Now().Unix() < p.candidate.staleAt
}

func (v View) isEtcd(g *group) bool {
	return g.declaresEtcd() || v.namedEtcd(g.key.Namespace, g.key.Name)
}

// isClaimant reports whether p is one of the Claimants of an address that it reports, and on which owner has the winning claim.
func (v View) isClaimant(p, owner *pod) bool {
	return v.isMember(owner) && (p == owner || v.isMember(p) && v.hasLiveClaim(p))
}

func memberOf(p *pod) Member {
	c := p.candidate
	return Member{Name: c.name, Service: c.group.key, Published: c.group.service.published}
}
