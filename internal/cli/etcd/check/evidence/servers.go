package evidence

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// A Nameserver is where some of the members send their queries.
type Nameserver struct {
	Askers  []*Member
	Route   remedy.RouteAdvisor
	Servers []*Resolver // those of its replicas that were asked
	// StandIn is set if the members ask another server, which could not be reached.
	StandIn bool
	// NoServiceAt is the members' nameserver, if that is seen to be no Service's address.
	NoServiceAt string
}

// PeersOf returns the members that look m up here. A member without any peer stands in for those to come.
func (n *Nameserver) PeersOf(m *Member, all []*Member) []*Member {
	return slices.DeleteFunc(slices.Clone(n.Askers), func(asker *Member) bool { return asker == m && len(all) > 1 })
}

// A Resolver is one that is asked about the members: a replica of the DNS that they use, or the one that --dns names.
type Resolver struct {
	Name     string
	Of       *Nameserver
	Podptr   bool               // whether it is known to run podptr
	Corefile *corefile.Expanded // nil if it cannot be read
}

type dialer = func(context.Context) (net.Conn, error)

func (g *gatherer) addServer(s *Resolver, dial dialer) {
	s.Of.Servers, g.dialers[s] = append(s.Of.Servers, s), dial
}

// findServers follows each member's queries, since the pods of one etcd may differ. It fails if no server can be asked.
func (g *gatherer) findServers() error {
	if address := g.Given.DNS; address != "" {
		n := &Nameserver{Askers: g.Members, Route: remedy.UnknownRoute(g.cluster.CommandLine)}
		g.addServer(&Resolver{Name: address, Of: n}, func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		})
		g.Nameservers, g.Nameserver = []*Nameserver{n}, *n
		g.note("DNS: %s, which may or may not run podptr.", address)
		return nil
	}
	for _, p := range health.Forbidden(g.snapshot) {
		g.note("Of cluster DNS, %s.", p.Cause)
	}
	for _, m := range g.Members {
		m.Coverage = health.CoverageOf(remedy.For(g.snapshot), m.Pod)
	}
	g.groupByNameserver()
	var servers []*Resolver
	failures := map[*Nameserver]error{}
	for _, n := range g.Nameservers {
		failures[n] = g.follow(n)
		servers = append(servers, n.Servers...)
	}
	hasPodptr := func(n *Nameserver) bool { return n.Route.PodptrServer() != nil }
	g.Nameserver = *g.Nameservers[max(0, slices.IndexFunc(g.Nameservers, hasPodptr))]
	if g.Servers = servers; len(servers) == 0 {
		return failures[g.Nameservers[0]]
	}
	for _, n := range g.Nameservers {
		if failures[n] != nil {
			g.note("The nameserver of %s could not be checked: %v.", Names(n.Askers), failures[n])
		}
	}
	return nil
}

func asksTheNode(spec *corev1.PodSpec) bool {
	return spec.DNSPolicy == corev1.DNSDefault || spec.HostNetwork && spec.DNSPolicy != corev1.DNSClusterFirstWithHostNet
}

func (g *gatherer) groupByNameserver() {
	for _, m := range g.Members {
		i := slices.IndexFunc(g.Nameservers, func(n *Nameserver) bool {
			other := n.Askers[0].Pod
			return clusterdns.ClientOf(m.Pod).Nameserver == clusterdns.ClientOf(other).Nameserver && asksTheNode(&m.Pod.Spec) == asksTheNode(&other.Spec)
		})
		if i < 0 {
			i, g.Nameservers = len(g.Nameservers), append(g.Nameservers, new(Nameserver))
		}
		g.Nameservers[i].Askers = append(g.Nameservers[i].Askers, m)
	}
}

// follow fills in n from its askers.
func (g *gatherer) follow(n *Nameserver) error {
	var addr netip.Addr
	if m := g.Find(func(m *Member) bool { return len(m.Addrs) > 0 }); m != nil {
		addr = m.Addrs[0]
	}
	routeTo := func(nameserver string) remedy.RouteAdvisor {
		return remedy.For(g.snapshot).RouteOf(clusterdns.Client{Nameserver: nameserver, Addr: addr})
	}
	spec, forWhom := &n.Askers[0].Pod.Spec, ""
	if len(g.Nameservers) > 1 {
		forWhom = " for " + Names(n.Askers)
	}
	nameserver := clusterdns.ClientOf(n.Askers[0].Pod).Nameserver
	switch n.Route = routeTo(nameserver); {
	case n.Route.Asked == nil && nameserver != "":
		g.note("DNS%s is at %s, whose pods could not be found. Cluster DNS stands in for it; --dns names another server.", forWhom, nameserver)
		if n.Route, n.StandIn = routeTo(""), true; g.snapshot.IsNoService(nameserver) {
			n.NoServiceAt = nameserver
		}
	case asksTheNode(spec):
		n.StandIn = true
		g.note("By the pods' dnsPolicy, DNS%s is the node's resolver. Cluster DNS stands in for it; --dns names another server.", forWhom)
	}
	asked := n.Route.Asked
	if asked == nil {
		return fmt.Errorf("%w; name a server with --dns", g.snapshot.ClusterDNS.Why())
	}
	for _, o := range asked.Replicas {
		if runs, _ := o.RunsPodptr(); g.noteReplica(o) {
			g.addServer(&Resolver{Name: o.Pod.Name, Of: n, Podptr: runs, Corefile: o.Expanded}, o.DNS(g.cluster.Dial).Dial)
		}
	}
	if len(n.Servers) == 0 {
		return fmt.Errorf("no pod of the DNS Service %s is ready", asked)
	}
	g.note("DNS%s: %s, behind Service %s.", forWhom, ServerNames(n.Servers), asked)
	if upstream := n.Route.Upstream; upstream != nil {
		g.note("The pods' reverse zone is forwarded to Service %s.", upstream)
		for _, o := range upstream.Replicas {
			g.noteReplica(o)
		}
	}
	return nil
}

// noteReplica says what is amiss with a replica or could not be read, and reports whether it gets queries.
func (g *gatherer) noteReplica(o *clusterdns.Observation) bool {
	if !o.Ready() {
		g.note("DNS replica %s is not ready, and was not asked.", o.Pod.Name)
		return false
	}
	if o.ExpandErr != nil {
		g.note("Could not read the Corefile: %v.", o.ExpandErr)
	} else {
		for _, err := range o.Expanded.Unread {
			g.note("Could not read a part of the Corefile: %v.", err)
		}
	}
	if _, known := o.RunsPodptr(); !known {
		g.note("Could not tell whether DNS replica %s runs podptr: %v.", o.Pod.Name, o.MetricsErr)
	}
	if m := o.Metrics; m.Podptr && (!m.Synced || !m.WatchHealthy) {
		g.note("In DNS replica %s podptr is not in touch with the API server, so new members can be refused. Its log says why.", o.Pod.Name)
	}
	return true
}

// ServerNames lists servers, for a message.
func ServerNames(servers []*Resolver) string {
	var names []string
	for _, s := range servers {
		names = append(names, s.Name)
	}
	return strings.Join(names, ", ")
}
