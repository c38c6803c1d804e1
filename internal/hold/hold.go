// Package hold makes queries wait for a starting member. The kubelet reports a pod's address only after
// its containers have started, so a peer's lookup of that address is usually ahead of the API.
//
// The package decides who waits and for how long, and does the waiting. Its caller builds the reply
// from the Result. docs/behaviour.md has the rules in words.
package hold

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/podindex"
)

// nameWait covers a replica that is a moment behind another, and leaves etcd half of the 2 s that a dial may take.
const nameWait = time.Second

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
	Client netip.Addr
	// PlainDNS says that it came over UDP or TCP.
	PlainDNS bool
}

// assessment is the policy's view of a PTR query for a free address, at one moment.
type assessment struct {
	terms
	role        role
	peerIn      []podindex.Service
	latestStart uint64 // the latest start that gives the client a fresh history
	ranOut      bool   // an earlier hold of this client for this address ran out
}

func (w *Waiter) assess(k key) assessment {
	s := situation{near: w.NearPod(k.addr), private: w.private(k.addr)}
	if !s.near && !s.private {
		return assessment{role: otherPod}
	}
	ties := w.View.Ties(k.client)
	s.role = roleOf(w.View.Lookup(k.client), ties, w.Forwarders)
	latestStart := ties.LatestOwnStart
	if rules[s.role].forwards {
		latestStart = max(latestStart, ties.LatestEtcdStart)
	}
	earlier := w.history.recall(k, latestStart)
	s.unsuccessful, s.handMade = earlier.unsuccessful, w.HandMade(k.addr)
	return assessment{terms: termsFor(s, w.Wait), role: s.role, peerIn: ties.FellowIn, latestStart: latestStart, ranOut: earlier.ranOut}
}

// ForAddress holds a PTR query for a free address, if the rules allow. It calls askChain when the hold begins.
func (w *Waiter) ForAddress(ctx context.Context, q Query, addr netip.Addr, askChain func()) Result {
	if w.Wait == 0 || !w.index.Healthy() {
		return Result{}
	}
	k := key{client: q.Client, addr: addr}
	now := w.assess(k)
	if now.ranOut {
		if members := w.assumed(now); members != nil {
			return Result{Outcome: Assumed, Assumed: members}
		}
	}
	if now.hold == 0 {
		return Result{}
	}
	slot := addressSlot(k, rules[now.role].forwards)
	if !w.slots.take(slot) {
		return Result{Outcome: Overflow}
	}
	defer w.slots.leave(slot)

	began := time.Now()
	deadline := began.Add(now.hold)
	w.history.open(k, now.latestStart, began)
	changed, stop := w.index.Notify(addr)
	defer stop()
	askChain()
	r := Result{Held: true, Outcome: w.await(ctx, deadline, changed, func() Outcome { return w.addressOutcome(k) })}
	r.Took = time.Since(began)
	w.history.close(k, began, r.Outcome)
	if r.Outcome != Timeout {
		return r
	}

	now = w.assess(k)
	if r.Assumed = w.assumed(now); r.Assumed != nil {
		r.Outcome = Assumed
		return r
	}
	// A terminating member of the same Service may still show the address, and its name passes etcd's check.
	hasGoodName := slices.ContainsFunc(w.Holders(addr), func(h podindex.Holder) bool { return slices.Contains(now.peerIn, serviceOf(h.Member)) })
	r.NoReply = now.mayIgnore && !hasGoodName && q.PlainDNS && w.history.ignore(k, deadline)
	return r
}

// addressOutcome says whether a hold for an address is over, and why.
func (w *Waiter) addressOutcome(k key) Outcome {
	// Read the client's role first. In the other order, an event between the two reads would end the hold as Settled, not Member.
	role := roleOf(w.View.Lookup(k.client), w.View.Ties(k.client), w.Forwarders)
	switch known := w.View.Lookup(k.addr); {
	case !known.Free && known.Member.Name != "":
		return Member
	case !known.Free:
		return Other
	case !known.Pending || role == otherPod:
		return Settled
	}
	return stillWaiting
}

// ForName holds an A or AAAA query for a member that is starting. Whoever has just had the member's PTR
// from one replica may come to confirm it at another, which has not yet heard of the address.
func (w *Waiter) ForName(ctx context.Context, client netip.Addr, m podindex.Member, askChain func()) Result {
	start := w.View.StartOf(m)
	if start == 0 || w.Wait == 0 || !w.index.Healthy() {
		return Result{}
	}
	// All queries of one client share one deadline, so its A and AAAA queries are held together, and only once.
	k, now := key{client: client, name: m.Name}, time.Now()
	deadline := w.nameHistory.open(k, start, now).Add(min(nameWait, w.Wait))
	if !now.Before(deadline) {
		return Result{}
	}
	slot := nameSlot(k)
	if !w.slots.take(slot) {
		return Result{Outcome: Overflow}
	}
	defer w.slots.leave(slot)

	changed, stop := w.index.NotifyMember(m)
	defer stop()
	askChain()
	return Result{Outcome: w.await(ctx, deadline, changed, func() Outcome {
		starting := w.View.StartOf(m) != 0
		if _, addrs := w.View.Addresses(m.Name); len(addrs) > 0 {
			return Member
		} else if !starting {
			return Settled
		}
		return stillWaiting
	})}
}

// await blocks until check, which is called after each signal on changed, has an outcome.
func (w *Waiter) await(ctx context.Context, deadline time.Time, changed <-chan struct{}, check func() Outcome) Outcome {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for ranOut := false; ; {
		switch result := check(); {
		case result != stillWaiting:
			return result
		case !w.index.Healthy():
			return Aborted
		case ranOut:
			return Timeout
		}
		select {
		case <-changed:
		case <-timer.C:
			ranOut = true
		case <-ctx.Done():
			return Aborted
		case <-w.stopped:
			return Aborted
		}
	}
}
