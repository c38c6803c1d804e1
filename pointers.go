package podptr

import (
	"context"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/membership"
	"github.com/podptr/podptr/podindex"

	"github.com/coredns/coredns/request"

	"github.com/miekg/dns"
)

// This file makes the answers to PTR queries. They have every name that the other plugins would give.
// glibc and Java read only the first PTR and musl the last, so the names that count most are at both ends.

const (
	// maxNameLength is the 255 octets of RFC 1035, counted as text with the final dot.
	maxNameLength = 254
	// upstreamWait is how long a member's name waits for one that only a zone file or the upstream resolver may have.
	upstreamWait = 250 * time.Millisecond
)

// hasName reports whether m is a member whose name fits in DNS.
func (p *podPTR) hasName(m podindex.Member) bool {
	return m.Name != "" && len(m.Name)+len(p.suffix) <= maxNameLength
}

// claimants returns the members to name for an address, the most likely one first.
// An index that is not current yields to the kubernetes plugin, whose own watch may still work.
func (p *podPTR) claimants(addr netip.Addr) []podindex.Claimant {
	current := p.shared.index.Healthy()
	return slices.DeleteFunc(p.view.Claimants(addr), func(c podindex.Claimant) bool {
		return !p.hasName(c.Member) || !current && p.kubernetes.Contradicts(c, addr)
	})
}

// pointersTo answers a PTR query for addr with the members that a hold has guessed, and those that claim it.
func (p *podPTR) pointersTo(ctx context.Context, q *clientQuery, addr netip.Addr, held hold.Result) verdict {
	claimants := p.claimants(addr)
	ttl, guessed := p.TTL, len(held.Guessed) > 0
	if guessed {
		ttl = 0
		for _, m := range slices.Backward(held.Guessed) {
			claimants = slices.Insert(claimants, 0, podindex.Claimant{Member: m, Etcd: true, Live: true})
		}
	}
	if len(claimants) == 0 {
		return verdict{}
	}
	doubtful := !claimants[0].Live || !guessed && p.unchecked(held.Outcome)
	ours, theirs := p.namesOf(claimants), p.otherNames(ctx, q, addr, doubtful)
	disagree := len(theirs.names) > 0 && !slices.Contains(theirs.names, ours[0])

	var names []string
	switch {
	case theirs.byOperator && len(theirs.names) == 0: // hidden
		return verdict{}
	case doubtful && disagree && slices.ContainsFunc(theirs.names, func(name string) bool { return !arpa.MadeFrom(name, addr) || p.inCluster(name) }):
		return verdict{}
	case theirs.byOperator, disagree && (doubtful || p.inCluster(theirs.names[0]) && p.mayNotConfirm(claimants[0])):
		names = around(theirs.names, ours, theirs.names[len(theirs.names)-1])
	default:
		names = around(ours, theirs.names, ours[0])
	}
	if slices.ContainsFunc(theirs.names, func(name string) bool { return name != ours[0] }) {
		ttl = min(ttl, theirs.ttl)
	}
	records := make([]dns.RR, len(names))
	for i, name := range names {
		records[i] = &dns.PTR{Hdr: q.header(ttl), Ptr: name}
	}
	return verdict{answer: records, others: theirs}
}

// around returns each of the outer and then the inner names once, and last again if it does not end them already.
func around(outer, inner []string, last string) []string {
	names := make([]string, 0, len(outer)+len(inner)+1)
	for _, list := range [][]string{outer, inner} {
		for _, name := range list {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	if names[len(names)-1] != last {
		names = append(names, last)
	}
	return names
}

// mayNotConfirm reports whether podptr cannot vouch that c's name leads back to the address, to a client that checks.
// Databases and Java look the PTR up again, and discard it if it does not. etcd does not check.
func (p *podPTR) mayNotConfirm(c podindex.Claimant) bool {
	return !c.Etcd && (!c.InFamily || !p.servesAddresses(c.Member))
}

func (p *podPTR) inCluster(name string) bool { return dns.IsSubDomain(p.Domain, name) }

// namesOf returns the members' names and then their aliases.
func (p *podPTR) namesOf(members []podindex.Claimant) []string {
	names := make([]string, len(members))
	for i := range members {
		names[i] = members[i].Name + p.suffix
	}
	if len(p.Aliases) == 0 {
		return names
	}
	for _, m := range members {
		for _, form := range membership.AliasForms {
			if p.Aliases[form].Has(m.Service.Namespace, m.Service.Name) {
				names = append(names, form.Of(m.Name)+".")
			}
		}
	}
	return names
}

// others is what the other plugins answer to a PTR query.
type others struct {
	names      []string
	ttl        uint32
	byOperator bool // hosts or template has replied, perhaps with a denial
	signed     bool
}

// otherNames asks in the order of the chain. It waits for a slow upstream only if patient.
func (p *podPTR) otherNames(ctx context.Context, q *clientQuery, addr netip.Addr, patient bool) others {
	if reply, found := p.bypassed.entry(ctx, q); found {
		o := namesIn(reply)
		o.byOperator = true
		return o
	}
	if names := p.kubernetes.PointerNames(ctx, q.msg, addr); len(names) > 0 {
		return others{names: names, ttl: p.kubernetes.MinTTL(request.Request{})}
	}
	if patient {
		return namesIn(q.nextReply(ctx))
	}
	return namesIn(q.nextReplyWithin(ctx, upstreamWait))
}

// namesIn reads a reply, which may be nil. PTRs behind a CNAME count too.
func namesIn(reply *dns.Msg) others {
	if reply == nil {
		return others{}
	}
	o := others{ttl: math.MaxUint32, signed: signed(reply.Answer)}
	for _, rr := range reply.Answer {
		if ptr, ok := rr.(*dns.PTR); ok {
			o.names, o.ttl = append(o.names, ptr.Ptr), min(o.ttl, ptr.Hdr.Ttl)
		}
	}
	return o
}
