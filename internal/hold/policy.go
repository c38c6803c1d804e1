package hold

import (
	"slices"
	"time"

	"github.com/podptr/podptr/podindex"
)

// This file decides who waits for a free address while a member is starting. It reads no clock and
// no index; hold.go does the holding. docs/behaviour.md has the same table in words.

// role is the kind of client. The first that fits is the client's.
type role int

const (
	etcdPeer      role = iota // a member of an etcd Service in which another is starting, and likely to be checking it
	peersNode                 // a node that runs an etcd peer, whose queries a node cache sends from the node's address
	forwarder                 // anybody else who may speak for pods: a node, a forwarder or an unknown address
	sameNamespace             // a pod in a namespace where a member is starting
	otherPod
)

// forwarderWait leaves a forwarder, which gives each try 2 s, the time to receive the reply.
const forwarderWait = 1800 * time.Millisecond

const maxWait, fullWait = 5 * time.Second, 4 * time.Second

// rule is a row of the table of clients.
type rule struct {
	longest         time.Duration // of one hold, unless the wait option is lower
	anyPrivate      bool          // held for any private address, and not only near a pod
	maxUnsuccessful int           // unsuccessful holds after which it is no longer held for that address; 0 for never
	joinAtStake     bool          // a miss probably costs an etcd member its join
	forwards        bool          // it speaks for many pods
}

var rules = map[role]rule{
	etcdPeer:      {longest: maxWait, anyPrivate: true, joinAtStake: true},
	peersNode:     {longest: forwarderWait, joinAtStake: true, forwards: true},
	forwarder:     {longest: forwarderWait, maxUnsuccessful: 3, forwards: true},
	sameNamespace: {longest: maxWait, maxUnsuccessful: 1},
	otherPod:      {},
}

// roleOf classifies the source address of a query.
func roleOf(source podindex.Address, ties podindex.Ties, forwarders []string) role {
	isPod := source.Namespace != "" && !source.Free // a terminating pod may have passed its address on
	isForwarder := source.Member.Name == "" && slices.Contains(forwarders, source.Namespace)
	switch hasPeer := len(ties.FellowIn) > 0; {
	case hasPeer && isPod:
		return etcdPeer
	case hasPeer:
		return peersNode
	case !isPod || isForwarder:
		return forwarder
	case ties.Neighbour:
		return sameNamespace
	}
	return otherPod
}

// situation is what is known of a PTR query for a free address.
type situation struct {
	role         role
	near         bool // the address is probably in the pod network
	private      bool // it could be the first of a new block of the pod network
	handMade     bool // it has an endpoint that is no pod's
	unsuccessful int  // this client's unsuccessful holds for it
}

// terms is what may be done with a query.
type terms struct {
	hold time.Duration // 0 for not at all

	// If a hold runs out:
	mayAssume bool // answer with the names of the starting members that the assume option covers
	mayIgnore bool // send no reply, so that the resolver asks again; NXDOMAIN is final, and SERVFAIL is cached
}

func termsFor(s situation, wait time.Duration) terms {
	r := rules[s.role]
	inReach := s.near || s.private && r.anyPrivate
	somebodyElses := s.handMade && !r.joinAtStake
	noLongerHeld := r.maxUnsuccessful > 0 && s.unsuccessful >= r.maxUnsuccessful

	var t terms
	if inReach && !somebodyElses && !noLongerHeld {
		t.hold = min(wait, r.longest)
	}
	if likelyAPods := s.near && !s.handMade; likelyAPods {
		t.mayAssume = r.joinAtStake || r.forwards
		t.mayIgnore = r.joinAtStake && wait >= fullWait // who lowers wait wants replies sooner, not later
	}
	return t
}
