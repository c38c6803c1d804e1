package podptr

import (
	"context"
	"net/netip"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/hold"

	"github.com/miekg/dns"
)

// verdict is what becomes of a query. With the zero verdict, it is passed on untouched.
type verdict struct {
	answer  []dns.RR // podptr's own
	noReply bool     // the client is to ask again
	edit    edit     // otherwise: a change to the reply of the next plugin
}

// ServeDNS implements plugin.Handler.
func (p *podPTR) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	q := clientQuery{w: w, msg: r, next: p.next}
	v := p.decide(ctx, &q)
	switch {
	case v.answer != nil:
		return dns.RcodeSuccess, q.answer(v.answer)
	case v.noReply:
		return dns.RcodeSuccess, nil
	}
	return q.passOn(ctx, v.edit)
}

func (p *podPTR) decide(ctx context.Context, q *clientQuery) verdict {
	if q.msg.Opcode != dns.OpcodeQuery || len(q.msg.Question) != 1 || !p.shared.index.Synced() {
		return verdict{}
	}
	question := q.question()
	if question.Qclass != dns.ClassINET || question.Qtype == dns.TypeAXFR || question.Qtype == dns.TypeIXFR {
		return verdict{}
	}
	if addr, ok := arpa.ParseAddr(question.Name); ok && p.Ranges.Serves(addr) {
		return p.aboutAddress(ctx, q, addr)
	}
	if name, ok := arpa.CutSuffixFold(question.Name, p.suffix); ok {
		return p.aboutName(ctx, q, name)
	}
	return verdict{}
}

// aboutAddress decides on a query for the reverse name of addr.
func (p *podPTR) aboutAddress(ctx context.Context, q *clientQuery, addr netip.Addr) verdict {
	known := p.view.Lookup(addr)
	switch {
	case known.Member.Name == "" && !known.Pending:
		return verdict{}
	case q.question().Qtype != dns.TypePTR:
		if len(p.holders(addr)) == 0 {
			return verdict{}
		}
		return verdict{edit: nameExists}
	case !known.Pending:
		return verdict{answer: p.pointersTo(ctx, q, addr)}
	}

	// A starting member may already be using the address.
	held := p.waiter.ForAddress(ctx, hold.Query{Client: q.client(), PlainDNS: overPlainDNS(ctx)}, addr, func() { q.askNextEarly(ctx) })
	countHold(waits, held)
	switch {
	case held.Assumed != nil:
		return verdict{answer: p.assumedPointers(q, addr, held.Assumed)}
	case held.NoReply:
		return verdict{noReply: true}
	}
	v := verdict{answer: p.pointersTo(ctx, q, addr)}
	if p.waiter.NearPod(addr) {
		v.edit = func(m *dns.Msg) { shortLived(m, p.TTL) }
	}
	return v
}

// aboutName decides on a query for what may be a member's name, given as HOSTNAME.SERVICE.NAMESPACE.
func (p *podPTR) aboutName(ctx context.Context, q *clientQuery, name string) verdict {
	member, addrs := p.addressesOf(name)
	qtype := q.question().Qtype
	if member.Name != "" && len(addrs) == 0 && (qtype == dns.TypeA || qtype == dns.TypeAAAA) {
		countHold(nameWaits, p.waiter.ForName(ctx, q.client(), member, func() { q.askNextEarly(ctx) }))
		member, addrs = p.addressesOf(name)
	}
	if len(addrs) == 0 || !p.shared.index.Healthy() && p.nameIsOutdated(member, addrs) {
		return verdict{}
	}
	return verdict{answer: addressRecords(q.header(p.TTL), addrs), edit: nameExists}
}
