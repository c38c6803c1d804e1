package podptr

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/kubeplugin"
	"github.com/podptr/podptr/internal/stanza"
	"github.com/podptr/podptr/podindex"

	"github.com/miekg/dns"
)

// This file makes the answers to A and AAAA queries.

// servesAddresses reports whether the options give a member A and AAAA records.
func (p *podPTR) servesAddresses(m podindex.Member) bool {
	return p.Addresses == stanza.AddressesAll || p.Addresses == stanza.AddressesPublished && m.Published
}

// addressesOf returns the member with this name, if the options give it address records, and the addresses to serve.
func (p *podPTR) addressesOf(name string) (podindex.Member, []netip.Addr) {
	member, addrs := p.view.Addresses(name)
	if !p.hasName(member) || !p.servesAddresses(member) {
		return podindex.Member{}, nil
	}
	return member, slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !p.Ranges.Serves(addr) })
}

// nameIsOutdated reports whether the kubernetes plugin gives one of a member's addresses to another pod, or the member another.
func (p *podPTR) nameIsOutdated(m podindex.Member, addrs []netip.Addr) bool {
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		return !slices.ContainsFunc(p.lookUp(addr).Claimants, func(c podindex.Claimant) bool { return c.Name == m.Name })
	})
}

// addressAnswer answers with those of a member's addrs that the query asks for, unless another source may be newer than the index.
func (p *podPTR) addressAnswer(ctx context.Context, q *clientQuery, m podindex.Member, addrs []netip.Addr, held hold.Outcome) verdict {
	addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !q.asksFor(addr) })
	if len(addrs) == 0 {
		return verdict{edit: nameExists}
	}
	if p.kubernetes.Present() {
		endpoints := slices.DeleteFunc(p.kubernetes.EndpointsOf(m), func(e kubeplugin.Endpoint) bool { return !q.asksFor(e.Addr) })
		if p.hasNewerEndpoint(m, addrs, endpoints) {
			return verdict{}
		}
		for _, e := range endpoints {
			if e.HandMade && !slices.Contains(addrs, e.Addr) {
				addrs = append(addrs, e.Addr)
			}
		}
	} else if p.chainKnowsBetter(ctx, q, m, addrs, held) {
		return verdict{}
	}
	return verdict{answer: addressRecords(q.header(p.TTL), addrs), edit: nameExists}
}

// isNews reports whether addr, which another source has for m, suggests that podptr's watch lags:
// the index has only the known addresses for m, and did not see m give up addr.
func (p *podPTR) isNews(m podindex.Member, known []netip.Addr, addr netip.Addr) bool {
	return !slices.Contains(known, addr) && !p.view.HasReleased(m, addr)
}

// hasNewerEndpoint reports whether one of the kubernetes plugin's endpoints for m is a pod's, with an address that is news.
func (p *podPTR) hasNewerEndpoint(m podindex.Member, known []netip.Addr, endpoints []kubeplugin.Endpoint) bool {
	return slices.ContainsFunc(endpoints, func(e kubeplugin.Endpoint) bool { return !e.HandMade && p.isNews(m, known, e.Addr) })
}

// chainKnowsBetter takes the place of hasNewerEndpoint in a block without the kubernetes plugin.
func (p *podPTR) chainKnowsBetter(ctx context.Context, q *clientQuery, m podindex.Member, known []netip.Addr, held hold.Outcome) bool {
	if p.unchecked(held) {
		reply := q.nextReply(ctx)
		return reply != nil && len(reply.Answer) > 0
	}
	reply := p.shared.abandoned.quickReply(ctx, q)
	return slices.ContainsFunc(addressesIn(reply), func(addr netip.Addr) bool { return p.isNews(m, known, addr) })
}

// addressesIn reads a reply, which may be nil.
func addressesIn(reply *dns.Msg) (addrs []netip.Addr) {
	if reply == nil {
		return nil
	}
	for _, rr := range reply.Answer {
		var ip net.IP
		switch rr := rr.(type) {
		case *dns.A:
			ip = rr.A
		case *dns.AAAA:
			ip = rr.AAAA
		}
		if addr, ok := netip.AddrFromSlice(ip); ok {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}

func addressRecords(header dns.RR_Header, addrs []netip.Addr) []dns.RR {
	records := make([]dns.RR, len(addrs))
	for i, addr := range addrs {
		if addr.Is4() {
			records[i] = &dns.A{Hdr: header, A: addr.AsSlice()}
		} else {
			records[i] = &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()}
		}
	}
	return records
}
