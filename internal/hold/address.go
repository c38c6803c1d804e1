package hold

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/podindex"
)

// assessment is a query's situation at one moment, with what else the index and the history said then.
type assessment struct {
	situation
	peerIn      []podindex.Service // where the client is an etcd peer, or is the node of one
	latestStart uint64             // the latest start that gives the client a fresh history
	ranOut      bool               // an earlier hold of this client for this address ran out
}

func (w *Waiter) assess(q Query, addr netip.Addr) assessment {
	a := assessment{situation: situation{Query: q, role: otherPod, wait: w.Wait, near: w.NearPod(addr), private: w.private(addr)}}
	if !a.near && !a.private {
		return a
	}
	ties := w.View.Ties(q.Client)
	a.role, a.joinAtStake, a.handMade = roleOf(w.View.Lookup(q.Client), ties, w.Forwarders), ties.JoinAtStake, w.HandMade(addr)
	a.peerIn, a.latestStart = ties.FellowIn, ties.LatestOwnStart
	if a.role == forwarder {
		a.latestStart = max(a.latestStart, ties.LatestEtcdStart)
	}
	earlier := w.history.recall(key{client: q.Client, addr: addr}, a.latestStart)
	a.unsuccessful, a.ranOut = earlier.unsuccessful, earlier.ranOut
	return a
}

// ForAddress holds a PTR query for a free address, if the rules allow.
func (w *Waiter) ForAddress(ctx context.Context, q Query, addr netip.Addr, askChain AskChain) Result {
	if !w.mayHold() {
		return Result{}
	}
	k, before := key{client: q.Client, addr: addr}, w.assess(q, addr)
	if before.ranOut {
		if members := w.assumed(before); members != nil {
			return Result{Outcome: Assumed, Assumed: members}
		}
	}
	if before.holdTime() == 0 {
		return Result{}
	}
	release := w.slots.forAddress(k, before.role, before.unsuccessful > 0)
	if release == nil {
		return Result{Outcome: Overflow}
	}
	defer release()

	began := time.Now()
	w.history.open(k, before.latestStart, began)
	r := w.holdForAddress(ctx, addr, before, askChain())
	w.history.close(k, began, r.Outcome)
	waitedFor := time.Since(began)
	r.Took = &waitedFor
	// Stopping ends all starts, so the situation from before the hold is the one to go by.
	if r.Outcome == Aborted && w.stopping() {
		r.Change = before.change(Reply{}, true)
	}
	return r
}

// holdForAddress waits out the hold's time, and then for the rest of the chain if the reply is to be the chain's.
func (w *Waiter) holdForAddress(ctx context.Context, addr netip.Addr, before assessment, replied <-chan Reply) Result {
	changed, stop := w.index.Notify(addr)
	defer stop()
	check := func() Outcome { return w.addressOutcome(before.Client, addr) }
	if outcome, _ := await(ctx, w.State, time.After(before.holdTime()), changed, check); outcome != Timeout {
		return Result{Outcome: outcome}
	}

	now := w.assess(before.Query, addr)
	now.unsuccessful = before.unsuccessful // holds that overlap this one are not earlier ones
	if members := w.assumed(now); members != nil {
		return Result{Outcome: Assumed, Assumed: members}
	}
	// A terminating member may still show the address. Its name passes the check of its own Service's members.
	if holders := w.Holders(addr); len(holders) > 0 {
		if slices.ContainsFunc(holders, func(h podindex.Holder) bool { return slices.Contains(now.peerIn, serviceOf(h.Member)) }) {
			return Result{Outcome: Timeout}
		}
		return Result{Outcome: Timeout, Change: now.change(Reply{HasAnswer: true, Final: true}, false)}
	}
	outcome, reply := await(ctx, w.State, replied, changed, check)
	if outcome != Timeout {
		return Result{Outcome: outcome}
	}
	return Result{Outcome: Timeout, Change: now.change(reply, false)}
}

// addressOutcome says whether a hold for an address is over, and why.
func (w *Waiter) addressOutcome(client, addr netip.Addr) Outcome {
	// Read the client's role first. In the other order, an event between the two reads would end the hold as Settled, not Member.
	role := roleOf(w.View.Lookup(client), w.View.Ties(client), w.Forwarders)
	switch known := w.View.Lookup(addr); {
	case !known.Free && known.Member.Name != "":
		return Member
	case !known.Free:
		return Other
	case !known.Pending || role == otherPod:
		return Settled
	}
	return None
}
