package evidence

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// A Server is one that is asked about the members: a replica of the DNS that they use, or the one that --dns names.
type Server struct {
	Name     string
	Podptr   bool            // whether it is known to run podptr
	Corefile *corefile.Whole // nil if it cannot be read
}

type dialer = func(context.Context) (net.Conn, error)

func (g *gatherer) addServer(s *Server, dial dialer) {
	g.Servers, g.dialers[s] = append(g.Servers, s), dial
}

func (g *gatherer) findServers() error {
	c, address := g.cluster, g.Given.DNS
	if g.Route = remedy.UnknownRoute(c.CommandLine); address != "" {
		g.addServer(&Server{Name: address}, func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		})
		g.note("DNS: %s, which may or may not run podptr.", address)
		return nil
	}
	var addr netip.Addr
	if m := g.Find(func(m *Member) bool { return len(m.Addrs) > 0 }); m != nil {
		addr = m.Addrs[0]
	}
	spec := &g.Members[0].Pod.Spec
	follow := func(nameserver string) remedy.Route {
		return remedy.For(g.snapshot).RouteOf(clusterdns.Client{Nameserver: nameserver, Addr: addr})
	}
	for _, p := range health.Forbidden(g.snapshot) {
		g.note("Of cluster DNS, %s.", p.Cause)
	}
	nameserver := clusterdns.Nameserver(spec)
	switch g.Route = follow(nameserver); {
	case g.Route.Asked == nil && nameserver != "":
		g.note("The pods ask %s, whose pods could not be found. Cluster DNS stands in for it; --dns names another server.", nameserver)
		if g.Route, g.StandIn = follow(""), true; g.snapshot.IsNoService(nameserver) {
			g.NoServiceAt = nameserver
		}
	case spec.DNSPolicy == corev1.DNSDefault || spec.HostNetwork && spec.DNSPolicy != corev1.DNSClusterFirstWithHostNet:
		g.StandIn = true
		g.note("By their dnsPolicy the pods ask the node's resolver. Cluster DNS stands in for it; --dns names another server.")
	}
	asked := g.Route.Asked
	if asked == nil {
		return fmt.Errorf("%w; name a server with --dns", g.snapshot.ClusterDNS.Why())
	}
	for _, o := range asked.Replicas {
		if runs, _ := o.RunsPodptr(); g.noteReplica(o) {
			g.addServer(&Server{Name: o.Pod.Name, Podptr: runs, Corefile: o.Whole}, o.DNS(c.Dial).Dial)
		}
	}
	if len(g.Servers) == 0 {
		return fmt.Errorf("no pod of the DNS Service %s is ready", asked)
	}
	g.note("DNS: %s, behind Service %s.", ServerNames(g.Servers), asked)
	if upstream := g.Route.Upstream; upstream != nil {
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
	if o.WholeErr != nil {
		g.note("Could not read the Corefile: %v.", o.WholeErr)
	} else {
		for _, err := range o.Whole.Unread {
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
func ServerNames(servers []*Server) string {
	var names []string
	for _, s := range servers {
		names = append(names, s.Name)
	}
	return strings.Join(names, ", ")
}
