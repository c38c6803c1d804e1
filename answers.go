package podptr

import (
	"context"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/membership"
	"github.com/podptr/podptr/internal/stanza"
	"github.com/podptr/podptr/podindex"

	"github.com/miekg/dns"
)

// maxNameLength is the 255 octets of RFC 1035, counted as text with the final dot.
const maxNameLength = 254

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

// pointersTo returns the answer to a PTR query for addr, or nil if the address is no member's.
func (p *podPTR) pointersTo(ctx context.Context, q *clientQuery, addr netip.Addr) []dns.RR {
	holders := p.holders(addr)
	if len(holders) == 0 {
		return nil
	}
	var members []podindex.Member
	for _, h := range holders {
		members = append(members, h.Member)
	}
	return pointerRecords(q.header(p.TTL), append(p.confirmableNames(ctx, q, holders[0], addr), p.namesOf(members)...))
}

// assumedPointers answers for an address as if it were one of the starting members'.
func (p *podPTR) assumedPointers(q *clientQuery, addr netip.Addr, starting []podindex.Member) []dns.RR {
	for _, h := range p.holders(addr) { // a terminating member keeps the name that it would have had
		starting = append(starting, h.Member)
	}
	return pointerRecords(q.header(0), p.namesOf(starting))
}

// confirmableNames returns the names to put before a member's own, if that does not resolve to addr yet.
// Databases and Java look the first PTR up again, and discard it if it does not lead back. etcd does not.
func (p *podPTR) confirmableNames(ctx context.Context, q *clientQuery, h podindex.Holder, addr netip.Addr) []string {
	if h.Etcd {
		return nil
	}
	if _, served := p.addressesOf(h.Name); slices.Contains(served, addr) {
		return nil
	}
	names := p.kubernetes.PointerNames(ctx, q.msg)
	// That plugin has the member's own name once the pod is ready.
	if slices.Contains(names, h.Name+serviceSuffix(p.kubernetes.Domain())) {
		return nil
	}
	return names
}

// namesOf returns the members' names and then their aliases. The order matters, because glibc and Java read only the first PTR.
func (p *podPTR) namesOf(members []podindex.Member) []string {
	var names []string
	for _, m := range members {
		names = append(names, m.Name+p.suffix)
	}
	for _, m := range members {
		for _, form := range membership.AliasForms {
			if p.Aliases[form].Has(m.Namespace, m.Service) {
				names = append(names, form.Of(m.Name)+".")
			}
		}
	}
	return names
}

// addressesOf returns the member with this name, if the options give it address records, and the addresses to serve.
func (p *podPTR) addressesOf(name string) (podindex.Member, []netip.Addr) {
	if p.Addresses == stanza.AddressesNone {
		return podindex.Member{}, nil
	}
	member, addrs := p.view.Addresses(name)
	if !p.hasName(member) || p.Addresses == stanza.AddressesPublished && !member.Published {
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

// pointerRecords gives each name once.
func pointerRecords(header dns.RR_Header, names []string) []dns.RR {
	var records []dns.RR
	for i, name := range names {
		if !slices.Contains(names[:i], name) {
			records = append(records, &dns.PTR{Hdr: header, Ptr: name})
		}
	}
	return records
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
