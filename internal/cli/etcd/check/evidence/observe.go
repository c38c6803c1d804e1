package evidence

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/etcd/check/peer"
)

const (
	// maxConnections bounds the port-forwards to DNS replicas that are open at once.
	maxConnections = 16
)

// A Lookup is what DNS says about one address of a member.
type Lookup struct {
	Servers  []*Resolver // all that gave these answers, of one Nameserver
	Addr     netip.Addr
	PTRs     []string
	PTRRcode int
	// MemberNameAtBothEnds says that the member's name is the first PTR, and again the last.
	MemberNameAtBothEnds bool
	// NameRcode is the response code for the member's full name, and Named is whether that leads to Addr.
	NameRcode int
	Named     bool
	// DialledResolves is whether a host by which peers dial the member leads to it, and
	// AdvertisedResolves whether the member itself can resolve one that it advertises.
	DialledResolves, AdvertisedResolves bool
	// Refused is set if etcd's check of a connection from Addr fails with these answers, and SAN says by what it
	// passes. Both are zero if no address is checked, or the certificate is unknown.
	Refused bool
	SAN     string
	// MissTTL is how long a cache may keep the reply that the member's full name does not exist. It is zero after any other reply.
	MissTTL time.Duration
}

func (o Lookup) sameAnswers(other Lookup) bool {
	if o.Servers[0].Of != other.Servers[0].Of {
		return false
	}
	other.Servers = o.Servers
	return reflect.DeepEqual(o, other)
}

// observe asks about every member, at every server that its peers ask.
func (g *gatherer) observe(ctx context.Context) error {
	if err := g.findDomain(ctx); err != nil {
		return err
	}
	// Each pair has a connection of its own, so that timeouts do not add up.
	seen := make([][][]Lookup, len(g.Members)) // by member, and then by server
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConnections)
	for i, m := range g.Members {
		seen[i] = make([][]Lookup, len(g.Servers))
		for j, s := range g.Servers {
			if len(s.Of.PeersOf(m, g.Members)) == 0 {
				continue
			}
			group.Go(func() error {
				r := g.newQuerier(s)
				defer r.close()
				for _, addr := range m.Addrs {
					seen[i][j] = append(seen[i][j], g.observeAddr(ctx, r, s, m, addr))
				}
				return r.err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, m := range g.Members {
		for _, o := range slices.Concat(seen[i]...) {
			if same := slices.IndexFunc(m.Lookups, o.sameAnswers); same >= 0 {
				m.Lookups[same].Servers = append(m.Lookups[same].Servers, o.Servers...)
			} else {
				m.Lookups = append(m.Lookups, o)
			}
		}
	}
	return nil
}

// observeAddr looks names up as a peer does, which lacks any hostAliases that the member has for itself.
func (g *gatherer) observeAddr(ctx context.Context, r *querier, s *Resolver, m *Member, addr netip.Addr) Lookup {
	peers := s.Of.PeersOf(m, g.Members)
	peerPod := peers[0].Pod
	resolve := func(host string) []netip.Addr { return r.resolve(ctx, peerPod, g.Domain, host) }
	leadsToMember := func(host string) bool {
		if g.IsMemberName(m, host) {
			return slices.Contains(resolve(host), addr)
		}
		return len(resolve(host)) > 0 // an address, or a Service or load balancer in front of the member
	}
	// The kubelet writes the pod's hostname, bare and in full, into the pod's own /etc/hosts.
	resolvesInPod := func(host string) bool {
		return host == m.Hostname() || host == g.Name(m) && m.Pod.Spec.Subdomain != "" || len(aliased(m.Pod, host)) > 0 || leadsToMember(host)
	}

	o := Lookup{Servers: []*Resolver{s}, Addr: addr}
	reply := r.ask(ctx, g.Name(m), dns.TypeA)
	o.NameRcode, o.MissTTL, o.Named = reply.Rcode, missTTL(reply), leadsToMember(g.Name(m)+".")
	switch {
	case len(m.Dialled) == 0:
		o.DialledResolves = o.Named
	case len(g.EtcdNames()) == 1 && len(m.Etcd.InitialCluster()) == 1: // a cluster of one, whom nobody dials
		o.DialledResolves = slices.ContainsFunc(m.Dialled, resolvesInPod)
	default:
		o.DialledResolves = slices.ContainsFunc(m.Dialled, leadsToMember)
	}
	o.AdvertisedResolves = len(m.Advertised) == 0 || slices.ContainsFunc(m.Advertised, resolvesInPod)

	o.PTRs, o.PTRRcode = r.ptrs(ctx, peerPod, addr)
	o.MemberNameAtBothEnds = len(o.PTRs) > 1 && o.PTRs[0] == g.Name(m) && o.PTRs[len(o.PTRs)-1] == g.Name(m)
	o.PTRs = slices.Compact(slices.Sorted(slices.Values(o.PTRs)))
	if slices.ContainsFunc(peers, (*Member).ChecksAddresses) && m.Dialling != nil {
		ptrs := o.PTRs
		if g.WithoutPTRs() != nil {
			ptrs = nil
		}
		san, accepted := peer.Match(m.Dialling.Certificate, addr, ptrs, resolve)
		o.SAN, o.Refused = san, !accepted
	}
	return o
}

// findDomain takes the cluster domain from the Corefile, from a member's PTR, or from whichever
// likely domain has the API server's Service, in that order.
func (g *gatherer) findDomain(ctx context.Context) error {
	if f := g.Route.Asked.Corefile(); f != nil {
		g.Domain = strings.TrimSuffix(f.Domain(), ".")
		return nil
	}
	r := g.newQuerier(g.Servers[0])
	defer r.close()
	var domains []string
	for _, m := range g.Members {
		for _, addr := range m.Addrs {
			ptrs, _ := r.ptrs(ctx, m.Pod, addr)
			domains = append(domains, g.DomainsOf(ptrs...)...)
		}
	}
	domains = append(domains, slices.DeleteFunc(g.likelyDomains(), func(domain string) bool { return len(r.addrs(ctx, "kubernetes.default.svc."+domain)) == 0 })...)
	if g.Domain = append(domains, clusterdns.DefaultDomain)[0]; len(domains) == 0 {
		g.note("Could not tell the cluster domain, and assumed %s.", g.Domain)
	}
	return r.err
}

// likelyDomains are those in the members' URLs and certificates, and then the usual one.
func (g *gatherer) likelyDomains() (domains []string) {
	for _, m := range g.Members {
		if domains = append(domains, g.DomainsOf(m.Dialled...)...); m.Dialling != nil {
			domains = append(domains, g.DomainsOf(m.Dialling.DNSNames...)...)
		}
	}
	return append(domains, clusterdns.DefaultDomain)
}

// DomainsOf returns the cluster domains that names in the Service's namespace imply.
func (f *Facts) DomainsOf(names ...string) (domains []string) {
	for _, name := range names {
		_, domain, ok := strings.Cut(name, "."+f.Service.Namespace+".svc.")
		if ok && len(validation.IsDNS1123Subdomain(domain)) == 0 {
			domains = append(domains, domain)
		}
	}
	return domains
}
