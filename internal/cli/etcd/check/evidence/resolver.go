package evidence

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/remedy"
)

const (
	// lookupTimeout is when Go's resolver, and so etcd, gives up.
	lookupTimeout = 10 * time.Second
	// NoReply stands in for the response code of a query that timed out.
	NoReply = -1
)

// A querier asks one server each question once. After a failure it answers nothing and keeps
// the error, so that callers check once, at the end.
type querier struct {
	client  *clusterdns.DNSClient
	pool    *connectionPool
	replies map[dns.Question]*dns.Msg
	err     error
}

func (g *gatherer) newQuerier(s *Resolver) *querier {
	return &querier{client: g.connections.take(s.Name, g.dialers[s]), pool: &g.connections, replies: map[dns.Question]*dns.Msg{}}
}

func (r *querier) close() { r.pool.giveBack(r.client) }

func (r *querier) ask(ctx context.Context, name string, qtype uint16) *dns.Msg {
	query := new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype)
	if reply, ok := r.replies[query.Question[0]]; ok {
		return reply
	}
	// A SAN can be any text, and one that is no name has no records.
	if _, err := query.Pack(); err != nil || r.err != nil {
		return new(dns.Msg)
	}
	deadline := time.Now().Add(lookupTimeout)
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	reply, err := r.client.Ask(bounded, name, qtype)
	// A server that forwards the reverse zone to a dead one is silent about that zone alone.
	if err != nil && qtype == dns.TypePTR && !time.Now().Before(deadline) {
		reply, err = &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: NoReply}}, nil
	}
	if err != nil {
		r.err = err
		return new(dns.Msg)
	}
	r.replies[query.Question[0]] = reply
	return reply
}

// missTTL returns how long a cache may keep reply, if that is a miss (RFC 2308). Otherwise it returns zero.
func missTTL(reply *dns.Msg) time.Duration {
	for _, rr := range reply.Ns {
		if soa, ok := rr.(*dns.SOA); ok && reply.Rcode == dns.RcodeNameError {
			return time.Duration(soa.Minttl) * time.Second
		}
	}
	return 0
}

// ptrs returns the names of addr, in order and without trailing dots, and the reply's code. As in the
// pod, its hostAliases come before DNS.
func (r *querier) ptrs(ctx context.Context, pod *corev1.Pod, addr netip.Addr) (names []string, rcode int) {
	for _, alias := range pod.Spec.HostAliases {
		if slices.Contains(parseAddrs(alias.IP), addr) {
			names = append(names, alias.Hostnames...)
		}
	}
	if len(names) == 0 {
		reverse, _ := dns.ReverseAddr(addr.String()) // addr is valid
		reply := r.ask(ctx, reverse, dns.TypePTR)
		rcode = reply.Rcode
		for _, rr := range reply.Answer {
			if ptr, ok := rr.(*dns.PTR); ok {
				names = append(names, strings.TrimSuffix(ptr.Ptr, "."))
			}
		}
	}
	return names, rcode
}

// addrs returns the addresses of a fully qualified name.
func (r *querier) addrs(ctx context.Context, name string) []netip.Addr {
	var texts []string
	for _, rr := range slices.Concat(r.ask(ctx, name, dns.TypeA).Answer, r.ask(ctx, name, dns.TypeAAAA).Answer) {
		switch rr := rr.(type) {
		case *dns.A:
			texts = append(texts, rr.A.String())
		case *dns.AAAA:
			texts = append(texts, rr.AAAA.String())
		}
	}
	return parseAddrs(texts...)
}

// resolve looks a host up as Go does in pod: in its hostAliases, and then along the search path.
// It leaves out the pod's own entry in /etc/hosts, which the pod's peers do not have.
func (r *querier) resolve(ctx context.Context, pod *corev1.Pod, domain, host string) []netip.Addr {
	texts := []string{host}
	if strings.EqualFold(host, "localhost") {
		texts = append(texts, "127.0.0.1", "::1")
	}
	if addrs := parseAddrs(append(texts, aliased(pod, host)...)...); len(addrs) > 0 {
		return addrs
	}
	for _, name := range resolvConf(pod, domain).NameList(host) {
		if addrs := r.addrs(ctx, name); len(addrs) > 0 {
			return addrs
		}
	}
	return nil
}

// aliased returns the addresses that a pod's hostAliases have for host.
func aliased(pod *corev1.Pod, host string) (addrs []string) {
	for _, alias := range pod.Spec.HostAliases {
		if slices.Contains(alias.Hostnames, strings.ToLower(strings.TrimSuffix(host, "."))) {
			addrs = append(addrs, alias.IP)
		}
	}
	return addrs
}

// resolvConf returns what the kubelet writes for pod. The node's own search domains are unknown here.
func resolvConf(pod *corev1.Pod, domain string) *dns.ClientConfig {
	conf := &dns.ClientConfig{Ndots: 5, Search: remedy.SearchPath(pod.Namespace, domain)}
	if pod.Spec.DNSPolicy == corev1.DNSNone {
		conf = &dns.ClientConfig{Ndots: 1}
	}
	if config := pod.Spec.DNSConfig; config != nil {
		conf.Search = append(conf.Search, config.Searches...)
		for _, option := range config.Options {
			if option.Name == "ndots" && option.Value != nil {
				conf.Ndots, _ = strconv.Atoi(*option.Value) // Go too reads nonsense as 0
			}
		}
	}
	return conf
}
