package check

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podptr/podptr/internal/cli/check/peer"
)

const defaultDomain = "cluster.local"

// An observation is what DNS says about one address of a member, and what etcd makes of it.
type observation struct {
	addr    netip.Addr
	servers []*server // all that gave these answers
	ptrs    []string
	rcode   int // of the PTR query
	// resolves is whether the name by which peers dial the member leads to it.
	resolves bool
	// accepted is whether a connection from addr passes etcd's check, and san says by what. Without
	// a certificate it is whether the member's name is among the PTRs, as a wildcard would need.
	accepted bool
	san      string
}

func (o observation) sameAnswers(other observation) bool {
	return o.addr == other.addr && slices.Equal(o.ptrs, other.ptrs) && o.rcode == other.rcode &&
		o.resolves == other.resolves && o.accepted == other.accepted && o.san == other.san
}

// from names the servers, as evidence.
func (o observation) from() string {
	var names []string
	for _, s := range o.servers {
		names = append(names, s.name)
	}
	return strings.Join(names, ", ")
}

// observe asks every server about every member.
func (in *inquiry) observe(ctx context.Context) error {
	if err := in.findDomain(ctx); err != nil {
		return err
	}
	skip := in.skipsSANCheck()
	seen := make([]map[*member][]observation, len(in.servers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, s := range in.servers {
		seen[i] = map[*member][]observation{}
		group.Go(func() error {
			r := newResolver(s)
			defer r.close()
			for _, m := range in.members {
				for _, addr := range m.addrs {
					seen[i][m] = append(seen[i][m], in.observeAddr(ctx, r, m, addr, skip))
				}
			}
			return r.err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, m := range in.members {
		for _, byMember := range seen {
			for _, o := range byMember[m] {
				if i := slices.IndexFunc(m.observations, o.sameAnswers); i >= 0 {
					m.observations[i].servers = append(m.observations[i].servers, o.servers...)
				} else {
					m.observations = append(m.observations, o)
				}
			}
		}
	}
	return nil
}

// observeAddr takes the member's own resolver settings for those of its peers.
func (in *inquiry) observeAddr(ctx context.Context, r *resolver, m *member, addr netip.Addr, skipSAN bool) observation {
	resolve := func(host string) []netip.Addr { return r.resolve(ctx, m.pod, in.domain, host) }
	o := observation{addr: addr, servers: []*server{r.server}}
	o.ptrs, o.rcode = r.ptrs(ctx, m.pod, addr)

	switch {
	case m.peerHost == "":
		o.resolves = slices.Contains(resolve(in.name(m)+"."), addr)
	case slices.Contains(in.ownNames(m), m.peerHost):
		o.resolves = slices.Contains(resolve(m.peerHost), addr)
	default: // an address, or a Service or load balancer in front of the member
		o.resolves = len(resolve(m.peerHost)) > 0
	}

	switch {
	case skipSAN:
		o.accepted = true
	case m.dialling == nil:
		o.accepted = slices.Contains(o.ptrs, in.name(m))
	default:
		o.san, o.accepted = peer.Match(m.dialling.Certificate, addr, o.ptrs, resolve)
	}
	return o
}

// findDomain takes the cluster domain from the Corefile, from a member's PTR, or from whichever
// likely domain has the API server's Service, in that order.
func (in *inquiry) findDomain(ctx context.Context) error {
	for _, s := range in.servers {
		if s.corefile != nil {
			in.domain = strings.TrimSuffix(s.corefile.Domain(), ".")
			return nil
		}
	}
	r := newResolver(in.servers[0])
	defer r.close()
	likely := []string{defaultDomain}
	for _, m := range in.members {
		for _, addr := range m.addrs {
			ptrs, _ := r.ptrs(ctx, m.pod, addr)
			if domains := in.domainsOf(ptrs...); len(domains) > 0 {
				in.domain = domains[0]
				return nil
			}
		}
		likely = append(likely, in.domainsOf(m.peerHost)...)
		if m.dialling != nil {
			likely = append(likely, in.domainsOf(m.dialling.DNSNames...)...)
		}
	}
	for _, domain := range likely {
		if len(r.addrs(ctx, "kubernetes.default.svc."+domain)) > 0 {
			in.domain = domain
			return nil
		}
	}
	in.domain = defaultDomain
	in.note("Could not tell the cluster domain, and assumed %s.", defaultDomain)
	return r.err
}

// domainsOf returns the cluster domains that names in the Service's namespace imply.
func (in *inquiry) domainsOf(names ...string) []string {
	var domains []string
	for _, name := range names {
		_, domain, ok := strings.Cut(name, "."+in.service.Namespace+".svc.")
		if ok && len(validation.IsDNS1123Subdomain(domain)) == 0 {
			domains = append(domains, domain)
		}
	}
	return domains
}
