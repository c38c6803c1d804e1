// Package hold makes queries wait for a starting member. The kubelet reports a pod's address only after
// its containers have started, so a peer's lookup of that address is usually ahead of the API.
//
// The package decides who waits and for how long, and does the waiting. Its caller builds the reply
// from the Result. docs/behaviour.md has the rules in words.
package hold

import (
	"context"
	"net/netip"
	"time"

	"github.com/podptr/podptr/podindex"
)

// shortBreak is how long after a break of the watch holds may still begin. A connection that was reset
// is usually back at once, and then brings the address that a hold is waiting for.
const shortBreak = 10 * time.Second

// State is what all server blocks with one index share, across reloads too.
type State struct {
	index   *podindex.Index
	stopped <-chan struct{}

	slots       *slots
	history     *history // of holds for addresses
	nameHistory *history
}

// NewState returns the state for an index that runs until stopped is closed.
func NewState(index *podindex.Index, stopped <-chan struct{}) *State {
	return &State{index: index, stopped: stopped, slots: newSlots(), history: newHistory(), nameHistory: newHistory()}
}

// Waiter holds the queries of one server block. All fields must be set, except for the lists.
type Waiter struct {
	*State
	View podindex.View
	// Wait is the longest that one query is held.
	Wait time.Duration
	// Ranges are the block's ZONES.
	Ranges []netip.Prefix
	// Forwarders are the namespaces whose pods ask on behalf of others.
	Forwarders []string
	// Assumes reports whether the assume option covers a Service.
	Assumes func(namespace, service string) bool
	// HasName reports whether a member's name can be served.
	HasName func(podindex.Member) bool
	// Holders returns the members that the block would name for an address.
	Holders func(netip.Addr) []podindex.Holder
	// HandMade reports whether an address has an endpoint that is no pod's.
	HandMade func(netip.Addr) bool
}

// Query is what the rules need to know of a query.
type Query struct {
	Client    netip.Addr
	EDNS, TCP bool
}

// Reply is what they need to know of the reply that the client would get. The zero Reply is a failure.
type Reply struct {
	HasAnswer bool
	// Final says that its code is NOERROR or NXDOMAIN, after which a resolver does not ask again.
	Final bool
}

// AskChain is called when a hold begins. It has the rest of the plugin chain work on the query meanwhile,
// so that the two delays do not add up.
type AskChain func() <-chan Reply

// IsForwarder reports whether a client may be asking on behalf of others.
func (w *Waiter) IsForwarder(client netip.Addr) bool {
	return roleOf(w.View.Lookup(client), w.View.Ties(client), w.Forwarders) == forwarder
}

func (w *Waiter) mayHold() bool { return w.Wait > 0 && w.index.UnhealthyFor() < shortBreak }

func (s *State) stopping() bool {
	select {
	case <-s.stopped:
		return true
	default:
		return false
	}
}

// await blocks until check, which is called after each signal on changed, has an outcome.
// If something arrives on end before that, it returns Timeout and what has arrived.
func await[T any](ctx context.Context, s *State, end <-chan T, changed <-chan struct{}, check func() Outcome) (Outcome, T) {
	var arrived T
	for ended := false; ; {
		switch outcome := check(); {
		case outcome == Member || outcome == Other:
			return outcome, arrived
		case s.stopping() || ctx.Err() != nil: // before Settled, since stopping ends all starts
			return Aborted, arrived
		case outcome != None:
			return outcome, arrived
		case ended:
			return Timeout, arrived
		}
		select {
		case arrived = <-end:
			ended = true
		case <-changed:
		case <-ctx.Done():
		case <-s.stopped:
		}
	}
}
