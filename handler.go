package podptr

import (
	"context"
	"net/netip"
	"strings"

	"github.com/podptr/podptr/podindex"

	"github.com/coredns/coredns/plugin"

	"github.com/miekg/dns"
)

// maxNameLength is the 255 octets of RFC 1035, counted as text with the final dot.
const maxNameLength = 254

// ServeDNS implements plugin.Handler.
func (p *podPTR) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	if r.Opcode != dns.OpcodeQuery || len(r.Question) != 1 || !p.cluster.index.Synced() {
		return p.pass(ctx, w, r)
	}
	q := &r.Question[0]
	if q.Qclass != dns.ClassINET || q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR {
		return p.pass(ctx, w, r)
	}
	if addr, ok := parseReverse(q.Name); ok && p.ranges.serves(addr) {
		return p.serveReverse(ctx, w, r, addr)
	}
	if name, ok := cutSuffixFold(q.Name, p.suffix); ok && p.addresses != addressesNone {
		return p.serveForward(ctx, w, r, name)
	}
	return p.pass(ctx, w, r)
}

func (p *podPTR) serveReverse(ctx context.Context, w dns.ResponseWriter, r *dns.Msg, addr netip.Addr) (int, error) {
	isPTR := r.Question[0].Qtype == dns.TypePTR
	known := p.view.Lookup(addr)
	if known.Pending && isPTR {
		known = p.await(ctx, addr, known, remoteAddr(w))
	}
	switch {
	case p.named(known.Member) && isPTR:
		return reply(w, r, p.pointers(r, known.Member))
	case p.named(known.Member):
		w = &editor{w, nameExists}
	case known.Pending && isPTR && p.near(addr):
		w = &editor{w, func(m *dns.Msg) { shortLived(m, p.ttl) }}
	}
	return p.pass(ctx, w, r)
}

func (p *podPTR) serveForward(ctx context.Context, w dns.ResponseWriter, r *dns.Msg, name string) (int, error) {
	member, addrs := p.view.Addresses(name)
	if !p.named(member) || p.addresses == addressesPublished && !member.Published {
		return p.pass(ctx, w, r)
	}
	var answer []dns.RR
	exists := false
	for _, addr := range addrs {
		if !p.ranges.serves(addr) {
			continue
		}
		exists = true
		switch qtype := r.Question[0].Qtype; {
		case qtype == dns.TypeA && addr.Is4():
			answer = append(answer, &dns.A{Hdr: p.header(r), A: addr.AsSlice()})
		case qtype == dns.TypeAAAA && addr.Is6():
			answer = append(answer, &dns.AAAA{Hdr: p.header(r), AAAA: addr.AsSlice()})
		}
	}
	if len(answer) > 0 {
		return reply(w, r, answer)
	}
	if exists {
		w = &editor{w, nameExists}
	}
	return p.pass(ctx, w, r)
}

// named reports whether m is a member whose name fits in DNS.
func (p *podPTR) named(m podindex.Member) bool {
	return m.Name != "" && len(m.Name)+len(p.suffix) <= maxNameLength
}

// pointers puts the full name first, because glibc and Java read only one.
func (p *podPTR) pointers(r *dns.Msg, m podindex.Member) []dns.RR {
	answer := []dns.RR{&dns.PTR{Hdr: p.header(r), Ptr: m.Name + p.suffix}}
	for form := range p.aliases {
		if !p.aliases[form].has(m.Namespace, m.Service) {
			continue
		}
		var name string
		switch form {
		case aliasSvc:
			name = m.Name + ".svc."
		case aliasNamespace:
			name = m.Name + "."
		case aliasService:
			name = strings.TrimSuffix(m.Name, m.Namespace)
		}
		answer = append(answer, &dns.PTR{Hdr: p.header(r), Ptr: name})
	}
	return answer
}

func (p *podPTR) header(r *dns.Msg) dns.RR_Header {
	q := &r.Question[0]
	return dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET, Ttl: p.ttl}
}

func reply(w dns.ResponseWriter, r *dns.Msg, answer []dns.RR) (int, error) {
	m := new(dns.Msg)
	m.SetReply(r)
	m.Authoritative = true
	m.Answer = answer
	answered[r.Question[0].Qtype].Inc()
	return dns.RcodeSuccess, w.WriteMsg(m)
}

// pass hands the query to the next plugin. NextOrFailure allocates on every call, so it is used
// only where it makes a difference: to open the next plugin's span, or at the end of the chain.
func (p *podPTR) pass(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	if p.traced || p.next == nil {
		return plugin.NextOrFailure(pluginName, p.next, ctx, w, r)
	}
	return p.next.ServeDNS(ctx, w, r)
}
