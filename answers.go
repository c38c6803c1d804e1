package podptr

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/internal/membership"
	"github.com/podptr/podptr/internal/stanza"
	"github.com/podptr/podptr/podindex"

	"github.com/miekg/dns"
)

// maxNameLength is the 255 octets of RFC 1035, counted as text with the final dot.
const maxNameLength = 254

// endpointDelay is ample time for the kubernetes plugin to learn that a pod has become ready.
const endpointDelay = 10 * time.Second

// hasName reports whether m is a member whose name fits in DNS.
func (p *podPTR) hasName(m podindex.Member) bool {
	return m.Name != "" && len(m.Name)+len(p.suffix) <= maxNameLength
}

// holders returns the members to name for an address, the most likely one first.
// An index that is not current yields to the kubernetes plugin, whose own watch may still work.
func (p *podPTR) holders(addr netip.Addr) []podindex.Holder {
	current := p.shared.index.Healthy()
	return slices.DeleteFunc(p.view.Holders(addr), func(h podindex.Holder) bool {
		return !p.hasName(h.Member) || !current && p.kubernetes.Contradicts(h, addr)
	})
}

// pointersTo returns the answer to a PTR query for an address with these holders, or nil if there are none.
func (p *podPTR) pointersTo(ctx context.Context, q *clientQuery, holders []podindex.Holder) []dns.RR {
	if len(holders) == 0 {
		return nil
	}
	answer := pointers{header: q.header(p.TTL)}
	if h := &holders[0]; !h.Etcd && !p.surelyResolves(h) {
		answer.add(p.confirmableNames(ctx, q, h)...)
	}
	p.addNames(&answer, holders)
	return answer.records
}

// assumedPointers answers for an address as if it were one of the starting members'.
func (p *podPTR) assumedPointers(q *clientQuery, addr netip.Addr, starting []podindex.Member) []dns.RR {
	var holders []podindex.Holder
	for _, m := range starting {
		holders = append(holders, podindex.Holder{Member: m})
	}
	answer := pointers{header: q.header(0)}
	p.addNames(&answer, append(holders, p.holders(addr)...)) // a terminating member keeps the name that it would have had
	return answer.records
}

// surelyResolves reports whether h's name is known to lead back to the address, without asking the
// kubernetes plugin. Asking would add a fifth to the cost of a query.
func (p *podPTR) surelyResolves(h *podindex.Holder) bool {
	longReady := func() bool { return !h.ReadySince.IsZero() && time.Since(h.ReadySince) > endpointDelay }
	return h.InFamily && (p.servesAddresses(h.Member) || longReady() && p.shared.index.Healthy())
}

// confirmableNames returns the kubernetes plugin's names for the address, unless h's own is among them.
// Databases and Java look the first PTR up again, and discard it if it does not lead back. etcd does not.
func (p *podPTR) confirmableNames(ctx context.Context, q *clientQuery, h *podindex.Holder) []string {
	names := p.kubernetes.PointerNames(ctx, q.msg)
	if slices.Contains(names, h.Name+serviceSuffix(p.kubernetes.Domain())) {
		return nil
	}
	return names
}

// addNames adds the members' names and then their aliases. The order matters, because glibc and Java read only the first PTR.
func (p *podPTR) addNames(answer *pointers, members []podindex.Holder) {
	for i := range members {
		answer.add(members[i].Name + p.suffix)
	}
	if len(p.Aliases) == 0 {
		return
	}
	for _, m := range members {
		for _, form := range membership.AliasForms {
			if p.Aliases[form].Has(m.Namespace, m.Service) {
				answer.add(form.Of(m.Name) + ".")
			}
		}
	}
}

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

// nameIsOutdated reports whether the kubernetes plugin disagrees with the index about a member's addresses.
func (p *podPTR) nameIsOutdated(m podindex.Member, addrs []netip.Addr) bool {
	for _, theirs := range p.kubernetes.AddressesOf(m) {
		if p.Ranges.Serves(theirs) && !slices.Contains(addrs, theirs) {
			return true
		}
	}
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		return !slices.ContainsFunc(p.holders(addr), func(h podindex.Holder) bool { return h.Name == m.Name })
	})
}

// pointers is the answer to a PTR query, which has each name once.
type pointers struct {
	header  dns.RR_Header
	records []dns.RR
}

func (a *pointers) add(names ...string) {
	for _, name := range names {
		if !slices.ContainsFunc(a.records, func(rr dns.RR) bool { return rr.(*dns.PTR).Ptr == name }) {
			a.records = append(a.records, &dns.PTR{Hdr: a.header, Ptr: name})
		}
	}
}

// addressRecords returns the records of the header's type.
func addressRecords(header dns.RR_Header, addrs []netip.Addr) []dns.RR {
	var records []dns.RR
	for _, addr := range addrs {
		switch {
		case header.Rrtype == dns.TypeA && addr.Is4():
			records = append(records, &dns.A{Hdr: header, A: addr.AsSlice()})
		case header.Rrtype == dns.TypeAAAA && addr.Is6():
			records = append(records, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	return records
}
