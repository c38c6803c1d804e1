// Package hold makes queries wait for a starting member. The kubelet reports a pod's address only after
// its containers have started, so a peer's lookup of that address is usually ahead of the API.
//
// The package decides who waits and for how long, and does the waiting. Its caller builds the reply
// from the Result. docs/behaviour.md has the rules in words.
package hold

import (
	"net/netip"
	"time"

	"github.com/podptr/podptr/podindex"

	"github.com/miekg/dns"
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
	warned      *warned
}

// NewState returns the state for an index that runs until stopped is closed.
func NewState(index *podindex.Index, stopped <-chan struct{}) *State {
	return &State{index: index, stopped: stopped, slots: newSlots(), history: newHistory(), nameHistory: newHistory(), warned: newWarned()}
}

// Waiter holds the queries of one server block. All fields must be set, except for the lists.
type Waiter struct {
	*State
	View podindex.View
	// Domain is the cluster domain.
	Domain string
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
	// HandMade reports whether an address has an endpoint that is no pod's.
	HandMade func(netip.Addr) bool
	// Warn logs a warning.
	Warn func(string)
}

// Query is what the rules need to know of a query.
type Query struct {
	Client    netip.Addr
	EDNS, TCP bool
}

// AskChain is called when a hold begins. It has the rest of the plugin chain work on the query meanwhile,
// so that the two delays do not add up. The channel gets the reply, or nil if the chain wrote none.
type AskChain func() <-chan *dns.Msg

// IsForwarder reports whether a client may be asking on behalf of others.
func (w *Waiter) IsForwarder(client netip.Addr) bool {
	return roleOf(w.View.Client(client), w.Forwarders) == forwarder
}

// Patience says how long a client can wait for a reply, whatever the wait option is,
// and whether it may be an etcd member that checks a peer, or a forwarder that asks for one.
func (w *Waiter) Patience(client netip.Addr) (limit time.Duration, mayBeEtcd bool) {
	asker := w.View.Client(client)
	r := roleOf(asker, w.Forwarders)
	return patience(r, asker.Resolver), r == etcdMember || r == forwarder
}

// current reports whether the index may still be expected to bring news.
func (s *State) current() bool { return s.index.UnhealthyFor() < shortBreak }

func (s *State) stopping() bool {
	select {
	case <-s.stopped:
		return true
	default:
		return false
	}
}
