package podindex

// group joins a headless Service with the pods that name it as their subdomain. Either may come first.
type group struct {
	key         Service
	service     *headless
	pods        map[*pod]struct{}
	members     int
	etcdMembers int // those that declare etcd's peer port
	addressed   int // those that have an address
	starts      map[uid]*start
	latestStart uint64 // the number of the start that began last
}

// declaresEtcd reports whether the Service or one of its members has etcd's peer port.
func (g *group) declaresEtcd() bool {
	return g.etcdMembers > 0 || g.service != nil && g.service.etcdPort
}

// node is an address that belongs to a node.
type node struct {
	refs      int
	members   map[*group]int // how many members of each group run there
	addressed map[*group]int // how many of those have an address
}

// replacePod swaps one version of a pod for the next. Either may be nil.
// Adding first keeps shared entries from being freed and made again.
func (ix *Index) replacePod(old, next *pod) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if next != nil {
		ix.timeStart(old, next)
		ix.addPod(next)
	}
	if old != nil {
		ix.noteReleases(old, next)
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

func (ix *Index) refNode(a ip, delta int) {
	n := ix.nodes[a]
	if n == nil {
		n = &node{members: map[*group]int{}, addressed: map[*group]int{}}
		ix.nodes[a] = n
		ix.notify(subject{addr: a})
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
			ix.notify(subject{addr: a})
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
	ix.changeGroup(g, func() { g.service = h })
	for p := range g.pods {
		ix.review(p)
	}
	ix.prune(g)
}

func (ix *Index) group(key Service) *group {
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
	c, g := p.candidate, p.candidate.group
	if c.member == member {
		return
	}
	c.member = member
	delta, hasAddress := +1, p.addrs != ipPair{}
	if member {
		ix.names[c.name] = append(ix.names[c.name], p)
		if !hasAddress {
			ix.beginStart(p)
		}
	} else {
		delta = -1
		drop(ix.names, c.name, p)
		ix.endStart(p)
	}
	ix.notify(subject{name: c.name})
	if c.announced != nil {
		ix.setAnnouncer(p, member)
	}
	g.members += delta
	ix.changeGroup(g, func() {
		if c.etcdPort {
			g.etcdMembers += delta
		}
		if hasAddress {
			g.addressed += delta
		}
	})
	for a := range p.hostAddrs.Value().all() {
		count(ix.nodes[a].members, g, delta)
		if hasAddress {
			count(ix.nodes[a].addressed, g, delta)
		}
	}
}

func (ix *Index) setAnnouncer(p *pod, announces bool) {
	for a := range p.candidate.announced.all() {
		if announces {
			ix.announcers[a] = append(ix.announcers[a], p)
			ix.notify(subject{addr: a})
		} else {
			drop(ix.announcers, a, p)
		}
	}
}

// changeGroup makes a change to g, and outdates the summaries of starts if it alters what they say of g.
func (ix *Index) changeGroup(g *group, change func()) {
	wasEtcd, hadAddress := g.declaresEtcd(), g.addressed > 0
	if change(); len(g.starts) > 0 && (g.declaresEtcd() != wasEtcd || g.addressed > 0 != hadAddress) {
		ix.startsVersion++
	}
}
