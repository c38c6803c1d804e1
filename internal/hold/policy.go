package hold

import (
	"slices"
	"time"

	"github.com/podptr/podptr/internal/stanza"
	"github.com/podptr/podptr/podindex"
)

// This file has the rules for how long a client may wait, and for a PTR query about an unassigned
// address: who is held, for how long, and how the reply then changes. It reads no clock and no index.

// role is the kind of client. The first that fits is the client's.
type role int

const (
	etcdMember    role = iota // a member of an etcd Service, which asks about an address because something has connected from it
	forwarder                 // whoever may ask on behalf of pods: a node, an unknown address or a pod of the forwarders option
	sameNamespace             // a pod in a namespace where a member is starting
	otherPod
)

const (
	// externalPTRWait is below one second, the shortest timeout of glibc, musl and Go.
	externalPTRWait = 900 * time.Millisecond
	// forwarderHolds is how often a forwarder is held in vain for one address, unless an etcd Service has a joiner.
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

// ownServiceHasJoiner reports whether the client is an etcd member, and a member of its Service is starting.
func ownServiceHasJoiner(client podindex.Client) bool {
	return len(client.EtcdServices) > 0 && len(client.JoiningServices) > 0
}

// patience returns how long a client's query may take, so that the reply still arrives before the client's timeout.
func patience(r role, resolver podindex.Resolver) time.Duration {
	longest := stanza.DefaultWait
	if r == forwarder {
		longest = stanza.ForwarderWait
	}
	return min(longest, resolver.Timeout()*9/10)
}

// situation is all that the rules go by. A joiner is a starting member of an etcd Service that has a member with an address.
type situation struct {
	Query
	wait time.Duration // the option

	// The client:
	role                role
	resolver            podindex.Resolver
	ownServiceHasJoiner bool
	ownJoinerIsAssumed  bool // the assume option covers the joiner's Service

	// The cluster:
	anyStarting      bool
	anyEtcdHasJoiner bool

	// The address:
	inPodNetwork   bool // probably
	private        bool // it could be the first of a new block of the pod network
	handMade       bool // it has an endpoint that is no pod's
	announced      bool // a starting member of an etcd Service announces it
	hasPTR         bool // the chain has replied with a name
	hasExternalPTR bool // with one that is outside the cluster domain, and not derived from the address

	// The client's earlier holds for the address:
	heldBefore   bool // there was one, which may still go on
	unsuccessful int
}

// limit returns how long the query is held, from when it came. It is 0 if the query is not held, or not any more.
func (s situation) limit() time.Duration {
	if !s.isHeld() {
		return 0
	}
	limit := patience(s.role, s.resolver)
	if s.timeoutIsHarmless() {
		limit = stanza.DefaultWait
	}
	if s.hasExternalPTR && !s.mayBeOwnJoiner() {
		limit = min(limit, externalPTRWait)
	}
	return min(limit, s.wait)
}

func (s situation) isHeld() bool {
	switch s.role {
	case etcdMember:
		return s.holdsEtcdMember()
	case forwarder:
		return s.holdsForwarder()
	case sameNamespace:
		return s.likelyPodAddress() && !s.heldBefore
	}
	return false
}

func (s situation) holdsEtcdMember() bool {
	isRetry := s.unsuccessful > 0
	if !s.ownServiceHasJoiner {
		return s.inPodNetwork && !isRetry // this replica may not have heard of the joiner yet
	}
	if isRetry && s.hasExternalPTR {
		return false
	}
	return s.inPodNetwork || s.private
}

func (s situation) holdsForwarder() bool {
	if !s.anyStarting || !s.inPodNetwork {
		return false
	}
	if s.anyEtcdHasJoiner || s.announced {
		return true
	}
	return !s.handMade && s.unsuccessful < forwarderHolds
}

// likelyPodAddress reports whether the address is likely to turn out to be a pod's.
func (s situation) likelyPodAddress() bool { return s.inPodNetwork && !s.handMade }

// mayBeOwnJoiner reports whether an etcd member may be asking about the member that is joining its Service.
func (s situation) mayBeOwnJoiner() bool { return s.ownServiceHasJoiner && s.inPodNetwork }

// timeoutIsHarmless reports whether the hold may outlast the client's timeout.
// etcd treats a timeout like NXDOMAIN, and its resolver's retries give the joiner more time.
func (s situation) timeoutIsHarmless() bool {
	losesAName := s.hasPTR || s.ownJoinerIsAssumed
	retriesFitPeerCheck := s.resolver.GivesUpAfter() <= stanza.DirectLimit
	return s.role == etcdMember && !losesAName && retriesFitPeerCheck
}

// idle reports whether nothing but an etcd member's query suggests that a member has the address.
func (s situation) idle() bool { return s.role == etcdMember && !s.ownServiceHasJoiner }

// mayGuess reports whether the client may be given a starting member that has not reported the address.
func (s situation) mayGuess() bool {
	if s.role == forwarder {
		return s.likelyPodAddress() && !s.hasExternalPTR
	}
	return s.likelyPodAddress() && s.ownServiceHasJoiner
}

// mayBeMadeToAskAgain reports whether the client may get a reply that CoreDNS without podptr would not send.
//
// Only queries with EDNS do: Go's have that, while glibc's do not, and glibc hangs where TCP is dropped.
func (s situation) mayBeMadeToAskAgain() bool {
	isGoEtcd := s.role == etcdMember && s.EDNS
	mayBeNewPod := s.likelyPodAddress() && !s.hasExternalPTR
	return isGoEtcd && mayBeNewPod && s.wait >= stanza.MinWaitToAskAgain
}

// truncates reports whether a final reply gets the TC bit after a hold that ran out.
// Go's resolver then asks again over TCP, with a fresh timeout.
func (s situation) truncates() bool {
	isFirstTry := s.unsuccessful == 0 && !s.TCP
	return s.mayBeMadeToAskAgain() && s.ownServiceHasJoiner && isFirstTry
}
