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
	answer []dns.RR    // podptr's own
	edit   edit        // without one: a change to the reply of the next plugin
	change hold.Change // what makes the client ask again, after a hold
}

// ServeDNS implements plugin.Handler.
func (p *podPTR) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	q := clientQuery{w: w, msg: r, next: p.next}
	v := p.decide(ctx, &q)
	switch v.change {
	case hold.Refuse:
		return dns.RcodeSuccess, q.refuse() // a plugin that returns REFUSED has the server write a second reply
	case hold.Truncate:
		q.w = &editor{w, truncate}
	}
	if v.answer != nil {
		return dns.RcodeSuccess, q.answer(v.answer)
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
	holders, isPTR := p.holders(addr), q.question().Qtype == dns.TypePTR
	switch {
	case isPTR && (len(holders) == 0 || !holders[0].Live) && p.view.Lookup(addr).Pending:
		return p.aboutFreeAddress(ctx, q, addr)
	case len(holders) == 0:
		return verdict{}
	case !isPTR:
		return verdict{edit: nameExists}
	}
	return verdict{answer: p.unlessOutdated(ctx, q, hold.None, p.pointersTo(ctx, q, holders))}
}

// aboutFreeAddress decides on a PTR query for an address that a starting member may already be using.
func (p *podPTR) aboutFreeAddress(ctx context.Context, q *clientQuery, addr netip.Addr) verdict {
	held := p.waiter.ForAddress(ctx, q.traits(), addr, func() <-chan hold.Reply { return q.askNext(ctx) })
	countHold(held)
	if held.Assumed != nil {
		return verdict{answer: p.assumedPointers(q, addr, held.Assumed)}
	}
	v := verdict{answer: p.unlessOutdated(ctx, q, held.Outcome, p.pointersTo(ctx, q, p.holders(addr))), change: held.Change}
	if p.waiter.NearPod(addr) {
		v.edit = func(m *dns.Msg) { shortLived(m, p.TTL) }
	}
	return v
}

// aboutName decides on a query for what may be a member's name, given as HOSTNAME.SERVICE.NAMESPACE.
func (p *podPTR) aboutName(ctx context.Context, q *clientQuery, name string) verdict {
	member, addrs := p.addressesOf(name)
	qtype, outcome := q.question().Qtype, hold.None
	if member.Name != "" && len(addrs) == 0 && (qtype == dns.TypeA || qtype == dns.TypeAAAA) {
		outcome = p.waiter.ForName(ctx, q.traits().Client, member, func() <-chan hold.Reply { return q.askNext(ctx) })
		countNameHold(outcome)
		member, addrs = p.addressesOf(name)
	}
	if len(addrs) == 0 || !p.shared.index.Healthy() && p.nameIsOutdated(member, addrs) {
		return verdict{}
	}
	return verdict{answer: p.unlessOutdated(ctx, q, outcome, addressRecords(q.header(p.TTL), addrs)), edit: nameExists}
}

// unlessOutdated returns answer, or nil if the rest of the chain knows better. That is so if it has an
// answer while the watch is broken and there is no kubernetes plugin to compare the index with.
// What a member has reported during the query's own hold is news, and always stands.
func (p *podPTR) unlessOutdated(ctx context.Context, q *clientQuery, outcome hold.Outcome, answer []dns.RR) []dns.RR {
	if answer == nil || outcome == hold.Member || p.kubernetes.Present() || p.shared.index.Healthy() || !q.nextAnswers(ctx) {
		return answer
	}
	return nil
}
