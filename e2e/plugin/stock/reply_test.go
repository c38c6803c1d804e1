package stock

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

const podptrTTL = 5

var addressTypes = map[corev1.IPFamily]uint16{corev1.IPv4Protocol: dns.TypeA, corev1.IPv6Protocol: dns.TypeAAAA}

// data returns that of the answers of one type.
func data(reply *dns.Msg, rrtype uint16) (data []string) {
	for _, rr := range reply.Answer {
		if rr.Header().Rrtype == rrtype {
			data = append(data, dns.Field(rr, 1))
		}
	}
	return data
}

// capTTLs returns a copy of reply whose answers live no longer than podptr's.
func capTTLs(reply *dns.Msg) *dns.Msg {
	reply = reply.Copy()
	for _, rr := range reply.Answer {
		rr.Header().Ttl = min(rr.Header().Ttl, podptrTTL)
	}
	return reply
}

// amongOthers reports whether names are a member's, then all the others of stock's, and then the member's again.
func amongOthers(names []string, member string, stock []string) bool {
	others := slices.DeleteFunc(slices.Sorted(slices.Values(stock)), func(name string) bool { return name == member })
	last := len(names) - 1
	return last > 1 && names[0] == member && names[last] == member && slices.Equal(slices.Sorted(slices.Values(names[1:last])), others)
}

// kindOf names the feature that a reply to a query for name shows.
func kindOf(name string, reply *dns.Msg) string {
	switch {
	case reply.Truncated:
		return "truncated"
	case len(reply.Answer) == 0:
		return dns.RcodeToString[reply.Rcode]
	case strings.HasSuffix(name, ".corp.example."):
		return "rewrite"
	case len(reply.Answer) > 1 && reply.Answer[0].Header().Rrtype == dns.TypeCNAME && dns.CountLabel(name) > 5:
		return "autopath"
	}
	return dns.TypeToString[reply.Answer[0].Header().Rrtype]
}

// canonical prints a reply without what differs between two stock servers: the order of records,
// which of them a truncated reply keeps, SOA serials, the server's own address, and the case of
// records, which a cache takes from whoever asked first.
func canonical(m *dns.Msg, server string) string {
	lines := []string{m.MsgHdr.String(), fmt.Sprint(m.Question)}
	for i, section := range [][]dns.RR{m.Answer, m.Ns, m.Extra} {
		for _, rr := range section {
			rr = dns.Copy(rr)
			switch rr := rr.(type) {
			case *dns.SOA:
				rr.Serial = 0
			case *dns.A:
				if rr.A.String() == server {
					rr.A = net.IPv4zero
				}
			}
			if !m.Truncated || rr.Header().Rrtype == dns.TypeOPT {
				lines = append(lines, strings.ToLower(fmt.Sprint(i, " ", rr)))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
