package podptr

import (
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/stanza"
	"github.com/podptr/podptr/podindex"

	"github.com/miekg/dns"
)

// maxAssumed is the most starting members that one answer names. It is the size of a large etcd cluster.
const maxAssumed = 5

// assumedPointers answers for an address that no hold has seen reported, as if it were a starting member's.
// It returns nil where the assume option does not apply.
func (p *podPTR) assumedPointers(q *clientQuery, addr netip.Addr, now assessment) []dns.RR {
	if len(p.Assume) == 0 || !now.mayAssume {
		return nil
	}
	members := slices.DeleteFunc(assumedFor(now.fellowIn, p.view.StartingEtcd(), p.Assume), func(m podindex.Member) bool { return !p.hasName(m) })
	if len(members) == 0 {
		return nil
	}
	members = members[:min(len(members), maxAssumed)]
	for _, h := range p.holders(addr) { // a terminating member keeps the name that it would have had
		members = append(members, h.Member)
	}
	return pointerRecords(q.header(0), p.namesOf(members))
}

// assumedFor picks, of the starting members of etcd Services, those that an asker may be given.
// fellowIn is empty for a relay that runs no fellow.
func assumedFor(fellowIn []podindex.Service, starting []podindex.Member, assume stanza.Scope) (members []podindex.Member) {
	for _, m := range starting {
		assumed := assume.Has(m.Namespace, m.Service)
		switch {
		case len(fellowIn) == 0 && !assumed:
			return nil // the query may be about this member, and a cached wrong name would have it refused
		case assumed && (len(fellowIn) == 0 || slices.Contains(fellowIn, serviceOf(m))):
			members = append(members, m)
		}
	}
	return members
}

func serviceOf(m podindex.Member) podindex.Service {
	return podindex.Service{Namespace: m.Namespace, Name: m.Service}
}
