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
	others others      // what the answer has taken over from other plugins
	edit   edit        // without an answer: a change to the reply of the next plugin
	change hold.Change // what makes the client ask again, after a hold
}

// ServeDNS implements plugin.Handler.
func (p *podPTR) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	q := clientQuery{w: w, msg: r, next: p.nextFor(r)}
	v := p.decide(ctx, &q)
	switch v.change {
	case hold.Refuse:
		return dns.RcodeSuccess, q.refuse() // a plugin that returns REFUSED has the server write a second reply
	case hold.Truncate:
		q.w = &editor{w, truncate}
	}
	if reply := p.ownReply(ctx, &q, v); reply != nil {
		answered[q.question().Qtype].Inc()
		return dns.RcodeSuccess, q.w.WriteMsg(reply)
	}
	return q.passOn(ctx, v.edit)
}

// ownReply returns nil if podptr has no answer, or if its additions would cost the client the other plugins'
// names: by breaking their signature, or by making the reply too large for a client that may not have TCP.
func (p *podPTR) ownReply(ctx context.Context, q *clientQuery, v verdict) *dns.Msg {
	if v.answer == nil {
		return nil
	}
	reply := new(dns.Msg).SetReply(q.msg)
	reply.Authoritative, reply.Answer = true, v.answer
	reply = p.bypassed.filter(ctx, q, reply)
	if v.others.signed && !signed(reply.Answer) || len(v.others.names) > 0 && len(v.answer) > 1 && !q.fits(reply) {
		return nil
	}
	return reply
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
	known := p.lookUp(addr)
	switch isPTR := q.question().Qtype == dns.TypePTR; {
	case isPTR && known.Unassigned:
		return p.aboutUnassignedAddress(ctx, q, addr)
	case isPTR:
		return p.pointersTo(ctx, q, addr, known.Claimants, hold.Result{})
	case len(known.Claimants) == 0 || p.hasEntry(ctx, q):
		return verdict{}
	}
	return verdict{edit: nameExists}
}

// aboutUnassignedAddress decides on a PTR query for an address that a member may be using without podptr knowing.
func (p *podPTR) aboutUnassignedAddress(ctx context.Context, q *clientQuery, addr netip.Addr) verdict {
	wasStarting := p.view.Starts().Any
	var held hold.Result
	if p.waiter.MayHoldFor(addr) {
		held = p.waiter.ForAddress(ctx, q.traits(), addr, func() <-chan *dns.Msg { return q.askNext(ctx) })
		countHold(held)
	}
	if held.Change == hold.Refuse {
		return verdict{change: held.Change}
	}
	v := p.pointersTo(ctx, q, addr, p.lookUp(addr).Claimants, held)
	v.change = held.Change
	if (wasStarting || p.view.Starts().Any) && p.waiter.InPodNetwork(addr) {
		v.edit = func(m *dns.Msg) { shortLived(m, p.TTL) }
	}
	return v
}

// aboutName decides on a query for what may be a member's name, given as HOSTNAME.SERVICE.NAMESPACE.
func (p *podPTR) aboutName(ctx context.Context, q *clientQuery, name string) verdict {
	member, addrs := p.addressesOf(name)
	if member.Name == "" || p.hasEntry(ctx, q) {
		return verdict{}
	}
	qtype, outcome := q.question().Qtype, hold.None
	if len(addrs) == 0 && (qtype == dns.TypeA || qtype == dns.TypeAAAA) {
		outcome = p.waiter.ForName(ctx, q.traits().Client, member, func() <-chan *dns.Msg { return q.askNext(ctx) })
		countNameHold(outcome)
		member, addrs = p.addressesOf(name)
	}
	if len(addrs) == 0 || !p.shared.index.Healthy() && p.nameIsOutdated(member, addrs) {
		return verdict{}
	}
	return p.addressAnswer(ctx, q, member, addrs, outcome)
}

// hasEntry reports whether the operator has an entry of their own for the query, or has hidden its name.
func (p *podPTR) hasEntry(ctx context.Context, q *clientQuery) bool {
	_, found := p.bypassed.entry(ctx, q)
	return found
}

// unchecked reports whether the watch is broken, with no kubernetes plugin to compare the index with.
// The rest of the chain then knows better. What a member has reported during the query's own hold is news, and stands.
func (p *podPTR) unchecked(outcome hold.Outcome) bool {
	return outcome != hold.Member && !p.kubernetes.Present() && !p.shared.index.Healthy()
}
