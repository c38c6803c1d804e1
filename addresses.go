package podptr

import (
	"net/netip"
	"slices"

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
		return !slices.ContainsFunc(p.claimants(addr), func(c podindex.Claimant) bool { return c.Name == m.Name })
	})
}

// addressRecords returns those of a member's addrs that the query asks for, with any others that the
// kubernetes plugin has for the name. It returns nil if addrs has none of that family.
func (p *podPTR) addressRecords(q *clientQuery, m podindex.Member, addrs []netip.Addr) (records []dns.RR) {
	header := q.header(p.TTL)
	unwanted := func(addr netip.Addr) bool {
		return (header.Rrtype != dns.TypeA || !addr.Is4()) && (header.Rrtype != dns.TypeAAAA || !addr.Is6())
	}
	if addrs = slices.DeleteFunc(addrs, unwanted); len(addrs) == 0 {
		return nil
	}
	own := addrs
	for _, e := range p.kubernetes.EndpointsOf(m) {
		if !unwanted(e.Addr) && !slices.Contains(addrs, e.Addr) && !p.hasMoved(m, e, own) {
			addrs = append(addrs, e.Addr)
		}
	}
	for _, addr := range addrs {
		if addr.Is4() {
			records = append(records, &dns.A{Hdr: header, A: addr.AsSlice()})
		} else {
			records = append(records, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	return records
}

// hasMoved reports whether the pod of one of m's endpoints is known to have one of addrs by now.
func (p *podPTR) hasMoved(m podindex.Member, e kubeplugin.Endpoint, addrs []netip.Addr) bool {
	return p.shared.index.Healthy() && slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		return slices.ContainsFunc(p.claimants(addr), func(c podindex.Claimant) bool { return c.Name == m.Name && c.Pod == e.Pod })
	})
}
