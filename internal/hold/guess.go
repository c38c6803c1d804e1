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
		assumed = slices.DeleteFunc(w.View.StartingIn(w.assumedServices(now.index)...), func(m podindex.Member) bool { return !w.HasName(m) })
	}
	switch {
	case len(assumed) > 0:
		return Result{Outcome: Assumed, Guessed: append(announced, assumed[:min(len(assumed), maxAssumed)]...)}
	case len(announced) > 0:
		return Result{Outcome: Announced, Guessed: announced}
	}
	return Result{}
}

// assumedServices returns the Services whose starting members the assume option may give to a client.
func (w *Waiter) assumedServices(index podindex.Survey) []podindex.Service {
	notAssumed := func(s podindex.Service) bool { return !w.Assumes(s.Namespace, s.Name) }
	if joining := index.Client.JoiningServices; len(joining) > 0 {
		return slices.DeleteFunc(slices.Clone(joining), notAssumed)
	}
	// This forwarder runs no member of those Services, so its query may be about any starting etcd member.
	if slices.ContainsFunc(index.Starts.EtcdServices, notAssumed) {
		return nil // a cached wrong name would have that member refused
	}
	return index.Starts.EtcdServices
}
