package podindex

import (
	"maps"
	"net/netip"
)

// Client is what is known of the pod or node that a query comes from.
// Starts are numbered in the order in which they began.
type Client struct {
	// Namespace and Pod name the pod. They are empty for a node, and for an unassigned address.
	Namespace, Pod string
	// Resolver is the pod's. If several pods show the address, it is the one with the shortest timeout.
	Resolver Resolver
	// IsMember says that the pod is a member.
	IsMember bool
	// EtcdServices lists the etcd Services of which the pod is a member.
	EtcdServices []Service
	// JoiningServices lists those of them in which a member is starting. For a node, it lists
	// the etcd Services that have a starting member, and a member with an address on the node.
	JoiningServices []Service
	// StartingInNamespace says that a member is starting in the pod's namespace.
	StartingInNamespace bool
	// LatestOwnStart is the latest start in a Service of which the pod is a member, or the node runs one.
	// Only Services in which a member is starting now count.
	LatestOwnStart uint64
}

// Client describes the pod or node at addr.
func (v View) Client(addr netip.Addr) Client {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	return v.client(ipOf(addr), v.starts())
}

func (v View) client(key ip, starts *startSummary) (c Client) {
	belongsTo := func(g *group, withAddress bool) {
		if !starts.has(g) {
			return
		}
		c.LatestOwnStart = max(c.LatestOwnStart, g.latestStart)
		if withAddress && v.isEtcd(g) {
			c.JoiningServices = append(c.JoiningServices, g.key)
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
		return c
	}
	for p := range v.ix.claims(key) {
		if !v.hasLiveClaim(p) {
			continue
		}
		if c.Namespace == "" {
			c.Namespace, c.Pod, c.IsMember, c.Resolver = p.namespace(), p.name(), v.isMember(p), p.resolver
		}
		if p.resolver.Timeout() < c.Resolver.Timeout() {
			c.Resolver = p.resolver
		}
		c.StartingInNamespace = c.StartingInNamespace || starts.namespaces[p.namespace()]
		if !v.isMember(p) {
			continue
		}
		g := p.candidate.group
		belongsTo(g, true)
		if v.isEtcd(g) {
			c.EtcdServices = append(c.EtcdServices, g.key)
		}
	}
	return c
}
