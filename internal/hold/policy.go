package hold

import (
	"slices"
	"time"

	"github.com/podptr/podptr/internal/stanza"
	"github.com/podptr/podptr/podindex"
)

// This file has the rules for a PTR query about a free address: who is held, for how long, and how
// the reply then changes. It reads no clock and no index.

// role is the kind of client. The first that fits is the client's.
type role int

const (
	etcdMember    role = iota // a member of an etcd Service, which asks about an address because something has connected from it
	forwarder                 // whoever may ask on behalf of pods: a node, an unknown address or a pod of the forwarders option
	sameNamespace             // a pod in a namespace where a member is starting
	otherPod
)

const (
	// ownNameWait is below one second, the shortest timeout of glibc, musl and Go.
	ownNameWait = 900 * time.Millisecond
	// forwarderHolds is how often a forwarder is held in vain for one address, unless a join is at stake.
	forwarderHolds = 3
)

func roleOf(client podindex.Client, forwarders []string) role {
	switch {
	case len(client.EtcdServices) > 0:
		return etcdMember
	case client.Namespace == "", !client.IsMember && slices.Contains(forwarders, client.Namespace):
		return forwarder
	case client.StartingInNamespace:
		return sameNamespace
	}
	return otherPod
}

// situation is all that the rules go by.
type situation struct {
	Query
	role        role
	wait        time.Duration // the option
	anyStarting bool          // some member is starting
	// joinAtStake says, for an etcd member, that its Service has a starting member; and for others,
	// that some etcd Service has both a starting member and one with an address.
	joinAtStake bool

	// The address:
	near      bool // it is probably in the pod network
	private   bool // it could be the first of a new block of the pod network
	handMade  bool // it has an endpoint that is no pod's
	announced bool // a starting member of an etcd Service announces it
	ownName   bool // the chain has replied with a name that is outside the cluster domain, and not made from the address

	// The client's earlier holds for the address:
	heldBefore   bool // there was one, which may still go on
	unsuccessful int
}

// likelyAPods reports whether the address is likely to turn out a pod's.
func (s situation) likelyAPods() bool { return s.near && !s.handMade }

// limit returns how long the query is held, from when it came. It is 0 if the query is not held, or not any more.
func (s situation) limit() time.Duration {
	var held bool
	longest := stanza.DefaultWait
	switch s.role {
	case etcdMember:
		first := s.unsuccessful == 0
		held = s.near && first || s.joinAtStake && (s.near || s.private) && (first || !s.ownName)
	case forwarder:
		held = s.anyStarting && (s.near && (s.joinAtStake || s.announced) || s.likelyAPods() && s.unsuccessful < forwarderHolds)
		longest = stanza.ForwarderWait
	case sameNamespace:
		held = s.likelyAPods() && !s.heldBefore
	}
	if !held {
		return 0
	}
	if s.ownName && s.role != etcdMember {
		longest = ownNameWait
	}
	return min(s.wait, longest)
}

// idle reports whether nothing but an etcd member's query suggests that a member has the address.
func (s situation) idle() bool { return s.role == etcdMember && !s.joinAtStake }

// mayGuess reports whether the client may be given a starting member that has not reported the address.
func (s situation) mayGuess() bool {
	return s.likelyAPods() && (s.role == etcdMember && s.joinAtStake || s.role == forwarder && !s.ownName)
}

// mayBeMadeToAskAgain reports whether the client may get a reply that CoreDNS without podptr would not send.
//
// Only queries with EDNS do: Go's have that, while glibc's do not, and glibc hangs where TCP is dropped.
func (s situation) mayBeMadeToAskAgain() bool {
	return s.role == etcdMember && s.EDNS && s.likelyAPods() && !s.ownName && s.wait >= stanza.MinWaitToAskAgain
}

// truncates reports whether a final reply gets the TC bit after a hold that ran out.
// Go's resolver then asks again over TCP, with a fresh timeout.
func (s situation) truncates() bool {
	return s.mayBeMadeToAskAgain() && s.joinAtStake && s.unsuccessful == 0 && !s.TCP
}
