package hold

import (
	"slices"

	"github.com/podptr/podptr/podindex"
)

// maxAssumed is the most starting members that the assume option names. It is the size of a large etcd cluster.
const maxAssumed = 5

// guess names starting members for an address that none has reported, by their announcements or by
// the assume option. It returns the zero Result where neither applies.
func (w *Waiter) guess(now assessment, ranOut bool) Result {
	if !now.index.Address.Unassigned || !now.mayGuess() {
		return Result{}
	}
	// Whoever can edit a pod can forge its announcement. Only its own Service's members believe that at once.
	var announced, assumed []podindex.Member
	joining := now.index.Client.JoiningServices
	for _, m := range now.index.Announcers {
		believed := now.role == etcdMember && slices.Contains(joining, m.Service) || now.role == forwarder && ranOut
		if believed && w.HasName(m) {
			announced = append(announced, m)
		}
	}
	if ranOut && w.index.Healthy() {
		assumed = slices.DeleteFunc(assumedFor(joining, w.View.StartingEtcd(), w.Assumes), func(m podindex.Member) bool { return !w.HasName(m) })
	}
	switch {
	case len(assumed) > 0:
		return Result{Outcome: Assumed, Guessed: append(announced, assumed[:min(len(assumed), maxAssumed)]...)}
	case len(announced) > 0:
		return Result{Outcome: Announced, Guessed: announced}
	}
	return Result{}
}

// assumedFor picks, of the starting members of etcd Services, those that a client may be given.
// joining is empty for a forwarder that runs no member of such a Service.
func assumedFor(joining []podindex.Service, starting []podindex.Member, assumes func(namespace, service string) bool) (members []podindex.Member) {
	for _, m := range starting {
		assumed := assumes(m.Service.Namespace, m.Service.Name)
		switch {
		case len(joining) == 0 && !assumed:
			return nil // the query may be about this member, and a cached wrong name would have it refused
		case assumed && (len(joining) == 0 || slices.Contains(joining, m.Service)):
			members = append(members, m)
		}
	}
	return members
}
