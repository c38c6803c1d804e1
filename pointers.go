package podptr

import (
	"context"
	"math"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/kubeplugin"
	"github.com/podptr/podptr/internal/membership"
	"github.com/podptr/podptr/podindex"

	"github.com/coredns/coredns/request"

	"github.com/miekg/dns"
)

// This file makes the answers to PTR queries. They have every name that the other plugins would give.
// glibc and Java read only the first PTR and musl the last, so the names that count most are at both ends.

// maxNameLength is the 255 octets of RFC 1035, counted as text with the final dot.
const maxNameLength = 254

// hasName reports whether m is a member whose name fits in DNS.
func (p *podPTR) hasName(m podindex.Member) bool {
	return m.Name != "" && len(m.Name)+len(p.suffix) <= maxNameLength
}

// lookUp returns what the index has for addr, with only the claimants that may be named.
// An index that is not current yields to the kubernetes plugin, whose own watch may still work.
func (p *podPTR) lookUp(addr netip.Addr) podindex.Address {
	known, current := p.view.Lookup(addr), p.shared.index.Healthy()
	known.Claimants = slices.DeleteFunc(known.Claimants, func(c podindex.Claimant) bool {
		return !p.hasName(c.Member) || !current && p.kubernetes.Contradicts(c, addr)
	})
	return known
}

// pointersTo answers a PTR query for addr with the members that a hold has guessed, and those that claim it.
func (p *podPTR) pointersTo(ctx context.Context, q *clientQuery, addr netip.Addr, claimants []podindex.Claimant, held hold.Result) verdict {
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
	ours, theirs := p.namesOf(claimants), p.otherNames(ctx, q, addr, claimants, doubtful)

	var names []string
	switch p.orderOf(claimants[0], ours[0], addr, theirs, doubtful) {
	case yield:
		return verdict{}
	case othersFirst:
		names = around(theirs.names, ours, theirs.names[len(theirs.names)-1])
	case memberFirst:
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

// order says whose names are at both ends of an answer.
type order int

const (
	memberFirst order = iota
	othersFirst
	yield // the other plugins answer alone
)

// orderOf ranks name, which is that of the likeliest claimant c, against the other plugins' names for addr.
// doubtful says that c may have given the address back.
func (p *podPTR) orderOf(c podindex.Claimant, name string, addr netip.Addr, theirs others, doubtful bool) order {
	if hidden := theirs.byOperator && len(theirs.names) == 0; hidden {
		return yield
	}
	disagree := len(theirs.names) > 0 && !slices.Contains(theirs.names, name)
	if doubtful && disagree && p.namesAnotherOwner(theirs.names, addr) {
		return yield
	}
	if theirs.byOperator {
		return othersFirst
	}
	if !disagree {
		return memberFirst
	}
	if doubtful {
		return othersFirst
	}
	// Databases and Java look a PTR's name up again, and discard it unless it leads back. etcd does not.
	if !c.Etcd && !p.leadsBack(c, addr) {
		return othersFirst
	}
	return memberFirst
}

// namesAnotherOwner reports whether one of names shows that addr is in use. A cloud's resolver derives a name for every address.
func (p *podPTR) namesAnotherOwner(names []string, addr netip.Addr) bool {
	return slices.ContainsFunc(names, func(name string) bool { return dns.IsSubDomain(p.Domain, name) || !arpa.MadeFrom(name, addr) })
}

// leadsBack reports whether podptr answers a query for c's name with addr.
func (p *podPTR) leadsBack(c podindex.Claimant, addr netip.Addr) bool {
	_, known := p.addressesOf(c.Name)
	endpoints := slices.DeleteFunc(p.kubernetes.EndpointsOf(c.Member), func(e kubeplugin.Endpoint) bool { return e.Addr.Is4() != addr.Is4() })
	return slices.Contains(known, addr) && !p.hasNewerEndpoint(c.Member, known, endpoints)
}

// around returns each of the outer and then the inner names once, and last again if it does not end them already.
func around(outer, inner []string, last string) []string {
	names := make([]string, 0, len(outer)+len(inner)+1)
	seen := map[string]bool{} // any number of pods can show one address
	for _, list := range [][]string{outer, inner} {
		for _, name := range list {
			if !seen[name] {
				names, seen[name] = append(names, name), true
			}
		}
	}
	if names[len(names)-1] != last {
		names = append(names, last)
	}
	return names
}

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

// otherNames asks in the order of the chain.
func (p *podPTR) otherNames(ctx context.Context, q *clientQuery, addr netip.Addr, claimants []podindex.Claimant, doubtful bool) others {
	if reply, found := p.bypassed.entry(ctx, q); found {
		o := namesIn(reply)
		o.byOperator = true
		return o
	}
	if names := p.kubernetes.PointerNames(ctx, q.msg, addr); len(names) > 0 {
		return others{names: names, ttl: p.kubernetes.MinTTL(request.Request{})}
	}
	if doubtful { // only the chain can tell whether the address has a new owner
		return namesIn(q.nextReply(ctx))
	}
	patience, clientMayBeEtcd := p.waiter.Patience(q.traits().Client)
	etcdMayBeWaiting := clientMayBeEtcd && slices.ContainsFunc(claimants, func(c podindex.Claimant) bool { return c.Etcd })
	if etcdMayBeWaiting {
		return namesIn(p.shared.abandoned.quickReply(ctx, q))
	}
	reply, _ := q.nextReplyWithin(ctx, patience)
	return namesIn(reply)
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
