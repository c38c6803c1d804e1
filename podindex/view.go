package podindex

import (
	"iter"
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

// View returns a view in which only the Services that admit accepts have members.
// admit runs with the index locked, so it must be quick and must not call the index.
// If its verdict changes, what is said of starting members follows within a quarter of a second.
func (ix *Index) View(admit func(namespace, service string) bool) View {
	return View{ix: ix, admit: admit}.WithEtcd(func(string, string) bool { return false })
}

// WithEtcd returns a view in which the Services that named accepts are etcd Services. In any view,
// so are those that have port 2380, or a member that declares it.
func (v View) WithEtcd(named func(namespace, service string) bool) View {
	v.namedEtcd, v.cache = named, &summaryCache{}
	return v
}

// Service names a headless Service.
type Service struct{ Namespace, Name string }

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
	// Free says that the address is no Service's or node's, and that every claim on it is stale.
	// A pod claims the addresses that it reports. The claim of a terminating pod is stale, since the
	// address may have been reused, unless the pod is a member that still runs within its grace period.
	// A free address can therefore still have a Member.
	Free bool
	// Pending says that the address is free while some member is starting, which may already be using it.
	Pending bool
}

// Lookup takes the same time in a cluster of any size.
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
	a.Pending = a.Free && len(v.starts().groups) > 0
	return a
}

// Concerns is a cheaper test than Lookup, for the many addresses that have nothing to do
// with members. If it is false, Lookup would give no Member and not Pending.
//
// Deprecated: Use Lookup, which is about as cheap.
func (v View) Concerns(addr netip.Addr) bool {
	v.ix.mu.RLock()
	p := v.ix.owners[ipOf(addr)]
	concerns := p != nil && p.candidate != nil || len(v.ix.starting) > 0
	v.ix.mu.RUnlock()
	return concerns
}

// Holder is a member that an address may belong to.
type Holder struct {
	Member
	Pod  string // the name of its pod
	Etcd bool   // whether its Service is an etcd Service
	// Live says that its claim on the address is not stale; see Address.Free.
	Live bool
	// InFamily says that its Service has the address's family, without which the name does not lead to the address.
	InFamily bool
	// ReadySince is when its pod became ready, by the kubelet's clock. It is zero if the pod is not ready, or is terminating.
	ReadySince time.Time
}

// Holders returns Lookup's Member, if any, and then each other member with a claim on addr that is not
// stale. After a node's reboot, an older pod may have the address that a newer one still shows.
func (v View) Holders(addr netip.Addr) []Holder {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	var holders []Holder
	for p := range v.holders(ipOf(addr)) {
		c := p.candidate
		h := Holder{Member: memberOf(p), Pod: p.name(), Etcd: v.isEtcd(c.group), Live: v.hasLiveClaim(p), InFamily: c.group.service.families[familyOf(addr)]}
		if c.readyAt != 0 {
			h.ReadySince = time.Unix(c.readyAt, 0)
		}
		holders = append(holders, h)
	}
	return holders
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
			if p.candidate.group.service.families[family] && slices.Contains(slices.Collect(v.holders(a)), p) {
				addrs = append(addrs, a.addr())
			}
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return memberOf(pods[0]), slices.Compact(addrs)
}

// NearPod reports whether addr is in the same /16 or /48 as some pod's address.
func (v View) NearPod(addr netip.Addr) bool {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	return v.ix.blocks[ipOf(addr).block()] > 0
}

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

// hasLiveClaim reports whether p probably still has its addresses; see Address.Free.
func (v View) hasLiveClaim(p *pod) bool {
	return !p.terminating || v.isMember(p) && time.Now().Unix() < p.candidate.staleAt
}

func (v View) isEtcd(g *group) bool {
	return g.declaresEtcd() || v.namedEtcd(g.key.Namespace, g.key.Name)
}

// holders yields the pods of Holders. It allocates only where several pods claim the address.
func (v View) holders(a ip) iter.Seq[*pod] {
	return func(yield func(*pod) bool) {
		winner := v.ix.owners[a]
		if winner == nil || !v.isMember(winner) || v.ix.reserved(a) || !yield(winner) || len(v.ix.otherClaims[a]) == 0 {
			return
		}
		for _, p := range v.ix.claims(a)[1:] {
			if v.isMember(p) && v.hasLiveClaim(p) && !yield(p) {
				return
			}
		}
	}
}

func memberOf(p *pod) Member {
	c := p.candidate
	return Member{Name: c.name, Service: c.group.key.Name, Namespace: c.group.key.Namespace, Published: c.group.service.published}
}
