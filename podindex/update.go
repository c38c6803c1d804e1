package podindex

import (
	"slices"
	"time"
)

// maxStart is how long a member without an address counts as starting. It covers a slow image
// pull, and keeps a pod that is stuck for good from delaying queries for good.
const maxStart = 10 * time.Minute

type groupKey struct{ namespace, service string }

// group joins a headless Service with the pods that name it as their subdomain. Either may come first.
type group struct {
	key      groupKey
	service  *headless
	pods     map[*pod]struct{}
	members  int
	starting int
}

// node is an address that belongs to a node.
type node struct {
	refs    int
	members map[*group]int // how many members of each group run there
}

// replacePod swaps one version of a pod for the next. Either may be nil.
// Adding first keeps shared entries from being freed and made again.
func (ix *Index) replacePod(old, next *pod) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if next != nil {
		ix.addPod(next)
	}
	if old != nil {
		ix.removePod(old)
	}
}

func (ix *Index) addPod(p *pod) {
	for a := range p.hostAddrs.Value().all() {
		ix.refNode(a, +1)
	}
	for a := range p.addrs.all() {
		if p.hostNetwork {
			ix.refNode(a, +1)
		} else {
			ix.claim(a, p)
		}
	}
	if c := p.candidate; c != nil {
		c.group = ix.group(c.key())
		c.group.pods[p] = struct{}{}
		ix.review(p)
	}
}

func (ix *Index) removePod(p *pod) {
	if c := p.candidate; c != nil {
		ix.setMember(p, false)
		delete(c.group.pods, p)
		ix.prune(c.group)
	}
	for a := range p.addrs.all() {
		if p.hostNetwork {
			ix.refNode(a, -1)
		} else {
			ix.unclaim(a, p)
		}
	}
	for a := range p.hostAddrs.Value().all() {
		ix.refNode(a, -1)
	}
}

func (ix *Index) claim(a ip, p *pod) {
	if owner := ix.owners[a]; owner != nil {
		if owner.beats(p) {
			owner, p = p, owner
		}
		ix.otherClaims[a] = append(ix.otherClaims[a], owner)
	}
	ix.owners[a] = p
	count(ix.blocks, a.block(), +1)
	ix.notify(a)
}

func (ix *Index) unclaim(a ip, p *pod) {
	switch others := ix.otherClaims[a]; {
	case ix.owners[a] != p:
		drop(ix.otherClaims, a, p)
	case len(others) == 0:
		delete(ix.owners, a)
	default:
		ix.owners[a] = slices.MaxFunc(others, func(x, y *pod) int {
			if x.beats(y) {
				return 1
			}
			return -1
		})
		drop(ix.otherClaims, a, ix.owners[a])
	}
	count(ix.blocks, a.block(), -1)
	ix.notify(a)
}

func (ix *Index) refNode(a ip, delta int) {
	n := ix.nodes[a]
	if n == nil {
		n = &node{members: map[*group]int{}}
		ix.nodes[a] = n
		ix.notify(a)
	}
	if n.refs += delta; n.refs == 0 {
		delete(ix.nodes, a)
	}
}

// replaceService swaps one version of a Service for the next. Either may be nil.
func (ix *Index) replaceService(old, next *service) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if next != nil {
		for a := range next.clusterIPs.all() {
			count(ix.clusterIPs, a, +1)
			ix.notify(a)
		}
		if h := next.headless; h != nil {
			ix.setService(ix.group(h.key), h)
		}
	}
	if old != nil {
		for a := range old.clusterIPs.all() {
			count(ix.clusterIPs, a, -1)
		}
		// The group may already belong to next.
		if h := old.headless; h != nil {
			if g := ix.groups[h.key]; g != nil && g.service == h {
				ix.setService(g, nil)
			}
		}
	}
}

func (ix *Index) setService(g *group, h *headless) {
	g.service = h
	for p := range g.pods {
		ix.review(p)
	}
	ix.prune(g)
}

func (ix *Index) group(key groupKey) *group {
	g := ix.groups[key]
	if g == nil {
		g = &group{key: key, pods: map[*pod]struct{}{}}
		ix.groups[key] = g
	}
	return g
}

func (ix *Index) prune(g *group) {
	if g.service == nil && len(g.pods) == 0 {
		delete(ix.groups, g.key)
	}
}

func (ix *Index) review(p *pod) {
	h := p.candidate.group.service
	ix.setMember(p, h != nil && p.candidate.labels.containsAll(h.selector))
}

func (ix *Index) setMember(p *pod, member bool) {
	c := p.candidate
	if c.member == member {
		return
	}
	c.member = member
	delta := +1
	if member {
		ix.names[c.name] = append(ix.names[c.name], p)
		if p.addrs == (ipPair{}) {
			ix.beginStart(c)
		}
	} else {
		delta = -1
		drop(ix.names, c.name, p)
		ix.endStart(c)
	}
	c.group.members += delta
	for a := range p.hostAddrs.Value().all() {
		count(ix.nodes[a].members, c.group, delta)
	}
}

func (ix *Index) beginStart(c *candidate) {
	// The cap guards against a control plane whose clock is ahead of ours.
	left := min(time.Until(time.Unix(c.scheduled, 0).Add(maxStart)), maxStart)
	if left <= 0 {
		return
	}
	c.startExpiry = time.AfterFunc(left, func() {
		ix.mu.Lock()
		defer ix.mu.Unlock()
		ix.endStart(c)
	})
	g := c.group
	g.starting++
	if ix.starting[g.key.namespace] == nil {
		ix.starting[g.key.namespace] = map[*group]struct{}{}
	}
	ix.starting[g.key.namespace][g] = struct{}{}
}

func (ix *Index) endStart(c *candidate) {
	if c.startExpiry == nil {
		return
	}
	c.startExpiry.Stop()
	c.startExpiry = nil
	g := c.group
	if g.starting--; g.starting > 0 {
		return
	}
	delete(ix.starting[g.key.namespace], g)
	if len(ix.starting[g.key.namespace]) == 0 {
		delete(ix.starting, g.key.namespace)
	}
	ix.notifyAll()
}
