package podptr

import (
	"context"
	"net/netip"

	"github.com/podptr/podptr/internal/membership"
	"github.com/podptr/podptr/podindex"

	"github.com/coredns/coredns/plugin"

	"github.com/miekg/dns"
)

// maxNameLength is the 255 octets of RFC 1035, counted as text with the final dot.
const maxNameLength = 254

// ServeDNS implements plugin.Handler.
func (p *podPTR) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	answer, edit := p.decide(ctx, w, r)
	if answer != nil {
		return dns.RcodeSuccess, w.WriteMsg(reply(r, answer))
	}
	if edit != nil {
		w = &editor{w, edit}
	}
	return plugin.NextOrFailure(pluginName, p.next, ctx, w, r)
}

// decide returns our answer, if any, and otherwise any change to make to the next plugin's.
func (p *podPTR) decide(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) ([]dns.RR, edit) {
	if r.Opcode != dns.OpcodeQuery || len(r.Question) != 1 || !p.shared.index.Synced() {
		return nil, nil
	}
	q := &r.Question[0]
	if q.Qclass != dns.ClassINET || q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR {
		return nil, nil
	}
	if addr, ok := parseReverse(q.Name); ok && p.ranges.serves(addr) && p.view.Concerns(addr) {
		return p.reverseQuery(ctx, w, q, addr)
	}
	if name, ok := cutSuffixFold(q.Name, p.suffix); ok && p.addresses != addressesNone {
		return p.addressQuery(q, name)
	}
	return nil, nil
}

func (p *podPTR) reverseQuery(ctx context.Context, w dns.ResponseWriter, q *dns.Question, addr netip.Addr) ([]dns.RR, edit) {
	isPTR := q.Qtype == dns.TypePTR
	known := p.view.Lookup(addr)
	if known.Pending && isPTR {
		known = p.await(ctx, addr, known, remoteAddr(w))
	}
	switch {
	case p.named(known.Member) && isPTR:
		return p.pointers(q, known.Member), nil
	case p.named(known.Member):
		return nil, nameExists
	case known.Pending && isPTR && p.near(addr):
		return nil, func(m *dns.Msg) { shortLived(m, p.ttl) }
	}
	return nil, nil
}

func (p *podPTR) addressQuery(q *dns.Question, name string) ([]dns.RR, edit) {
	member, addrs := p.view.Addresses(name)
	if !p.named(member) || p.addresses == addressesPublished && !member.Published {
		return nil, nil
	}
	var answer []dns.RR
	var otherwise edit
	for _, addr := range addrs {
		if !p.ranges.serves(addr) {
			continue
		}
		otherwise = nameExists
		switch {
		case q.Qtype == dns.TypeA && addr.Is4():
			answer = append(answer, &dns.A{Hdr: p.header(q), A: addr.AsSlice()})
		case q.Qtype == dns.TypeAAAA && addr.Is6():
			answer = append(answer, &dns.AAAA{Hdr: p.header(q), AAAA: addr.AsSlice()})
		}
	}
	return answer, otherwise
}

// named reports whether m is a member whose name fits in DNS.
func (p *podPTR) named(m podindex.Member) bool {
	return m.Name != "" && len(m.Name)+len(p.suffix) <= maxNameLength
}

// pointers puts the full name first, because glibc and Java read only one.
func (p *podPTR) pointers(q *dns.Question, m podindex.Member) []dns.RR {
	answer := []dns.RR{&dns.PTR{Hdr: p.header(q), Ptr: m.Name + p.suffix}}
	for _, form := range membership.AliasForms {
		if p.aliases[form].has(m.Namespace, m.Service) {
			answer = append(answer, &dns.PTR{Hdr: p.header(q), Ptr: form.Of(m.Name) + "."})
		}
	}
	return answer
}

func (p *podPTR) header(q *dns.Question) dns.RR_Header {
	return dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET, Ttl: p.ttl}
}

func reply(r *dns.Msg, answer []dns.RR) *dns.Msg {
	m := new(dns.Msg)
	m.SetReply(r)
	m.Authoritative = true
	m.Answer = answer
	answered[r.Question[0].Qtype].Inc()
	return m
}
