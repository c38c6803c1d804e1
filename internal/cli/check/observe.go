package check

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podptr/podptr/internal/cli/check/peer"
)

const (
	defaultDomain = "cluster.local"
	// maxConnections bounds the port-forwards to DNS replicas that are open at once.
	maxConnections = 16
)

// An observation is what DNS says about one address of a member, and what etcd makes of it.
type observation struct {
	servers []*server // all that gave these answers
	ptrs    []string
	answers
}

// answers is the part of an observation that == can compare.
type answers struct {
	addr     netip.Addr
	ptrRcode int
	// nameRcode is the response code for the member's full name, and named is whether that leads to addr.
	nameRcode int
	named     bool
	// dialledResolves is whether a host by which peers dial the member leads to it, and
	// advertisedResolves whether the member itself can resolve one that it advertises.
	dialledResolves, advertisedResolves bool
	// accepted is whether a connection from addr passes etcd's check, and san says by what. Without
	// a certificate it is whether the member's name is among the PTRs, as a wildcard would need.
	accepted bool
	san      string
}

func (o observation) sameAnswers(other observation) bool {
	return o.answers == other.answers && slices.Equal(o.ptrs, other.ptrs)
}

// observe asks every server about every member.
func (in *inquiry) observe(ctx context.Context) error {
	if err := in.findDomain(ctx); err != nil {
		return err
	}
	// Each pair has a connection of its own, so that timeouts do not add up.
	seen := make([][][]observation, len(in.members)) // by member, and then by server
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConnections)
	for i, m := range in.members {
		seen[i] = make([][]observation, len(in.servers))
		for j, s := range in.servers {
			group.Go(func() error {
				r := newResolver(s)
				defer r.close()
				for _, addr := range m.addrs {
					seen[i][j] = append(seen[i][j], in.observeAddr(ctx, r, m, addr))
				}
				return r.err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, m := range in.members {
		for _, o := range slices.Concat(seen[i]...) {
			if same := slices.IndexFunc(m.observations, o.sameAnswers); same >= 0 {
				m.observations[same].servers = append(m.observations[same].servers, o.servers...)
			} else {
				m.observations = append(m.observations, o)
			}
		}
	}
	if in.forwardsElsewhere() {
		in.note("Cluster DNS forwards the pods' reverse zone. Whether that server runs podptr is unknown.")
	}
	return nil
}

// observeAddr takes the member's own resolver settings for those of its peers.
func (in *inquiry) observeAddr(ctx context.Context, r *resolver, m *member, addr netip.Addr) observation {
	resolve := func(host string) []netip.Addr { return r.resolve(ctx, m.pod, in.domain, host) }
	leadsToMember := func(host string) bool {
		if in.isOwnName(m, host) {
			return slices.Contains(resolve(host), addr)
		}
		return len(resolve(host)) > 0 // an address, or a Service or load balancer in front of the member
	}
	// The kubelet writes the pod's hostname, bare and in full, into the pod's own /etc/hosts.
	resolvesInPod := func(host string) bool {
		return host == m.hostname() || host == in.name(m) && m.pod.Spec.Subdomain != "" || leadsToMember(host)
	}

	o := observation{servers: []*server{r.server}, answers: answers{addr: addr}}
	o.nameRcode, o.named = r.ask(ctx, in.name(m), dns.TypeA).Rcode, leadsToMember(in.name(m)+".")
	switch {
	case len(m.dialled) == 0:
		o.dialledResolves = o.named
	case len(in.etcdNames()) == 1 && len(m.etcd.InitialCluster()) == 1: // a cluster of one, whom nobody dials
		o.dialledResolves = slices.ContainsFunc(hosts(m.dialled), resolvesInPod)
	default:
		o.dialledResolves = slices.ContainsFunc(hosts(m.dialled), leadsToMember)
	}
	o.advertisedResolves = len(m.advertised) == 0 || slices.ContainsFunc(hosts(m.advertised), resolvesInPod)

	o.ptrs, o.ptrRcode = r.ptrs(ctx, m.pod, addr)
	switch {
	case !in.checksAddresses():
		o.accepted = true
	case m.dialling == nil:
		o.accepted = slices.Contains(o.ptrs, in.name(m))
	case in.withoutPTRs() != nil:
		o.san, o.accepted = peer.Match(m.dialling.Certificate, addr, nil, resolve)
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
	for _, m := range in.members {
		for _, addr := range m.addrs {
			ptrs, _ := r.ptrs(ctx, m.pod, addr)
			if domains := in.domainsOf(ptrs...); len(domains) > 0 {
				in.domain = domains[0]
				return nil
			}
		}
	}
	for _, domain := range in.likelyDomains() {
		if len(r.addrs(ctx, "kubernetes.default.svc."+domain)) > 0 {
			in.domain = domain
			return nil
		}
	}
	in.domain = defaultDomain
	in.note("Could not tell the cluster domain, and assumed %s.", defaultDomain)
	return r.err
}

// likelyDomains are those in the members' URLs and certificates, and then the usual one.
func (in *inquiry) likelyDomains() []string {
	var domains []string
	for _, m := range in.members {
		domains = appendNew(domains, in.domainsOf(hosts(m.dialled)...)...)
		if m.dialling != nil {
			domains = appendNew(domains, in.domainsOf(m.dialling.DNSNames...)...)
		}
	}
	return appendNew(domains, defaultDomain)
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
