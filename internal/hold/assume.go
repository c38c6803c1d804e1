package hold

import (
	"slices"

	"github.com/podptr/podptr/podindex"
)

// maxAssumed is the most starting members that one answer names. It is the size of a large etcd cluster.
const maxAssumed = 5

// assumed returns the starting members to name for an address that no hold has seen reported.
// It returns nil where the assume option does not apply.
func (w *Waiter) assumed(now assessment) []podindex.Member {
	if !now.mayAssume() || !w.index.Healthy() {
		return nil
	}
	members := slices.DeleteFunc(assumedFor(now.peerIn, w.View.StartingEtcd(), w.Assumes), func(m podindex.Member) bool { return !w.HasName(m) })
	if len(members) == 0 {
		return nil
	}
	return members[:min(len(members), maxAssumed)]
}

// assumedFor picks, of the starting members of etcd Services, those that a client may be given.
// peerIn is empty for a forwarder that runs no etcd peer.
func assumedFor(peerIn []podindex.Service, starting []podindex.Member, assumes func(namespace, service string) bool) (members []podindex.Member) {
	for _, m := range starting {
		assumed := assumes(m.Namespace, m.Service)
		switch {
		case len(peerIn) == 0 && !assumed:
			return nil // the query may be about this member, and a cached wrong name would have it refused
		case assumed && (len(peerIn) == 0 || slices.Contains(peerIn, serviceOf(m))):
			members = append(members, m)
		}
	}
	return members
}

func serviceOf(m podindex.Member) podindex.Service {
	return podindex.Service{Namespace: m.Namespace, Name: m.Service}
}
