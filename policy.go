package podptr

import (
	"slices"
	"time"

	"github.com/podptr/podptr/internal/stanza"
	"github.com/podptr/podptr/podindex"
)

// This file decides who waits for a free address while a member is starting. It reads no clock and
// no index; wait.go does the holding. docs/behaviour.md has the same table in words.

// role is the kind of asker. The first that fits is the asker's.
type role int

const (
	fellow      role = iota // a member of an etcd Service in which another is starting, and likely to be checking it
	fellowsNode             // a node that runs a fellow, whose queries a node cache sends from the node's address
	otherRelay              // anybody else who may speak for pods: a node, a forwarder or an unknown address
	neighbour               // a pod in a namespace where a member is starting
	otherPod
)

// relayWait leaves a forwarder, which gives each try 2 s, the time to receive the reply.
const relayWait = 1800 * time.Millisecond

// rule is a row of the table of askers.
type rule struct {
	longest      time.Duration // of one hold, unless the wait option is lower
	anyPrivate   bool          // held for any private address, and not only near a pod
	strikesToOut int           // holds in vain after which it is no longer held for that address; 0 for never
	joinAtStake  bool          // a miss probably costs an etcd member its join
	relay        bool          // it speaks for many pods
}

var rules = map[role]rule{
	fellow:      {longest: stanza.MaxWait, anyPrivate: true, joinAtStake: true},
	fellowsNode: {longest: relayWait, joinAtStake: true, relay: true},
	otherRelay:  {longest: relayWait, strikesToOut: 3, relay: true},
	neighbour:   {longest: stanza.MaxWait, strikesToOut: 1},
	otherPod:    {},
}

// roleOf classifies the source address of a query.
func roleOf(source podindex.Address, ties podindex.Ties, forwarders []string) role {
	isPod := source.Namespace != "" && !source.Free // a terminating pod may have passed its address on
	isForwarder := source.Member.Name == "" && slices.Contains(forwarders, source.Namespace)
	switch hasFellow := len(ties.FellowIn) > 0; {
	case hasFellow && isPod:
		return fellow
	case hasFellow:
		return fellowsNode
	case !isPod || isForwarder:
		return otherRelay
	case ties.Neighbour:
		return neighbour
	}
	return otherPod
}

// situation is what is known of a PTR query for a free address.
type situation struct {
	role     role
	near     bool // the address is probably in the pod network
	private  bool // it could be the first of a new block of the pod network
	handMade bool // it has an endpoint that is no pod's
	strikes  int  // this asker's holds in vain for it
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
	struckOut := r.strikesToOut > 0 && s.strikes >= r.strikesToOut

	var t terms
	if inReach && !somebodyElses && !struckOut {
		t.hold = min(wait, r.longest)
	}
	if likelyAPods := s.near && !s.handMade; likelyAPods {
		t.mayAssume = r.joinAtStake || r.relay
		t.mayIgnore = r.joinAtStake && wait >= stanza.DefaultWait // who lowers wait wants replies sooner, not later
	}
	return t
}
