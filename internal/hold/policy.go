package hold

import (
	"slices"
	"time"

	"github.com/podptr/podptr/podindex"
)

// This file has the rules for a PTR query about a free address while a member is starting: who is
// held, for how long, and how the reply then changes. It reads no clock and no index.

// role is the kind of client. The first that fits is the client's.
type role int

const (
	etcdPeer      role = iota // a member of an etcd Service in which another is starting, and likely to be checking it
	forwarder                 // whoever may ask on behalf of pods: a node, an unknown address or a pod of the forwarders option
	sameNamespace             // a pod in a namespace where a member is starting
	otherPod
)

const (
	// maxWait leaves a resolver, which gives each try 5 s, the time to receive the reply.
	// Two such holds also end before the 10 s after which a joining etcd member gives up.
	maxWait = 4500 * time.Millisecond
	// forwarderWait does the same for a forwarder, which gives each try 2 s.
	forwarderWait = 1800 * time.Millisecond
	// minWaitToStretch is the lowest wait option with which a client is made to ask again.
	// An operator who sets less wants replies sooner, not later.
	minWaitToStretch = 4 * time.Second
	// forwarderRetries is how often Go's resolver can be made to ask again: over TCP, and then both ways in its second attempt.
	forwarderRetries = 3
)

// roleOf classifies the source address of a query.
func roleOf(source podindex.Address, ties podindex.Ties, forwarders []string) role {
	switch {
	case source.Namespace == "" || source.Free: // a terminating pod may have passed its address on
		return forwarder
	case len(ties.FellowIn) > 0:
		return etcdPeer
	case source.Member.Name == "" && slices.Contains(forwarders, source.Namespace):
		return forwarder
	case ties.Neighbour:
		return sameNamespace
	}
	return otherPod
}

// situation is all that the rules go by.
type situation struct {
	Query
	role         role
	wait         time.Duration // the option
	nobodyStarts bool
	joinAtStake  bool // some etcd Service has both a starting member and one with an address
	near         bool // the address is probably in the pod network
	private      bool // it could be the first of a new block of the pod network
	handMade     bool // it has an endpoint that is no pod's
	unsuccessful int  // the client's holds for it that were unsuccessful before this query came
}

// mayCostAJoin reports whether the query may be etcd's check of a member that is joining.
func (s situation) mayCostAJoin() bool {
	return s.role == etcdPeer || s.role == forwarder && s.joinAtStake
}

// likelyAPods reports whether the address is likely to turn out a pod's.
func (s situation) likelyAPods() bool { return s.near && !s.handMade }

// limit returns how long the query is held, or 0.
func (s situation) limit() time.Duration {
	var held bool
	longest := maxWait
	switch s.role {
	case etcdPeer:
		held = s.near || s.private
	case forwarder:
		held, longest = s.near && s.joinAtStake || s.likelyAPods() && s.unsuccessful < 3, forwarderWait
	case sameNamespace:
		held = s.likelyAPods() && s.unsuccessful < 1
	}
	if !held || s.nobodyStarts {
		return 0
	}
	return min(s.wait, longest)
}

// mayAssume reports whether the assume option may answer once a hold has run out.
func (s situation) mayAssume() bool {
	return s.likelyAPods() && (s.role == etcdPeer || s.role == forwarder)
}

// change returns how the reply changes after a hold that ran out, or that the server's stop has ended.
//
// The TC bit has Go's resolver ask again over TCP, with a fresh timeout, and no cache keeps such a reply.
// Only queries with EDNS get it: Go's have that, while glibc's do not, and glibc hangs where TCP is dropped.
func (s situation) change(reply Reply, stopping bool) Change {
	switch {
	case !s.mayCostAJoin() || !s.EDNS || !s.likelyAPods() || s.wait < minWaitToStretch:
		return Unchanged
	case stopping:
		return Refuse
	case s.role == forwarder && s.unsuccessful < forwarderRetries && !reply.HasAnswer:
		return Refuse
	case s.unsuccessful == 0 && reply.Final && (s.role == forwarder || !s.TCP): // a forwarder's own client may be on UDP
		return Truncate
	}
	return Unchanged
}
