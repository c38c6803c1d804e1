package hold

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/podindex"
)

// assessment is a query's situation at one moment, with what else the index said then.
type assessment struct {
	situation
	addr        netip.Addr
	taken       Outcome            // Member or Other once the address is not free
	peerIn      []podindex.Service // where the client is an etcd peer, or is the node of one
	latestStart uint64             // the latest start that gives the client a fresh history
}

// assess brings all that a has from the index up to date.
func (w *Waiter) assess(a *assessment) {
	// Read the client's role first. In the other order, an event between the two reads would end a hold as Settled, not Member.
	ties := w.View.Ties(a.Client)
	a.role, a.joinAtStake = roleOf(w.View.Lookup(a.Client), ties, w.Forwarders), ties.JoinAtStake
	a.peerIn, a.latestStart = ties.FellowIn, ties.LatestOwnStart
	if a.role == forwarder {
		a.latestStart = max(a.latestStart, ties.LatestEtcdStart)
	}
	a.near, a.private, a.handMade = w.NearPod(a.addr), w.private(a.addr), w.HandMade(a.addr)
	known := w.View.Lookup(a.addr)
	a.nobodyStarts = !known.Pending
	switch {
	case known.Free:
		a.taken = None
	case known.Member.Name != "":
		a.taken = Member
	default:
		a.taken = Other
	}
}

// ForAddress holds a PTR query for a free address, if the rules allow.
func (w *Waiter) ForAddress(ctx context.Context, q Query, addr netip.Addr, askChain AskChain) Result {
	if !w.mayHold() || !w.NearPod(addr) && !w.private(addr) {
		return Result{}
	}
	now := assessment{situation: situation{Query: q, wait: w.Wait}, addr: addr}
	w.assess(&now)
	k := key{client: q.Client, addr: addr}
	earlier := w.history.recall(k, now.latestStart)
	now.unsuccessful = earlier.unsuccessful
	if earlier.ranOut {
		if members := w.assumed(now); members != nil {
			return Result{Outcome: Assumed, Assumed: members}
		}
	}
	if now.limit() == 0 {
		return Result{}
	}
	release := w.slots.forAddress(k, now.role, now.unsuccessful > 0)
	if release == nil {
		return Result{Outcome: Overflow}
	}
	defer release()

	began := time.Now()
	w.history.open(k, now.latestStart, began)
	r := w.hold(ctx, now, began, askChain())
	w.history.close(k, began, r.Outcome)
	r.Took = new(time.Since(began))
	// Stopping ends all starts, so the situation from before the hold is the one to go by.
	if r.Outcome == Aborted && w.stopping() {
		r.Change = now.change(Reply{}, true)
	}
	return r
}

// hold asks for the query's limit again at each event, at the chain's reply and at the deadline.
func (w *Waiter) hold(ctx context.Context, now assessment, began time.Time, replied <-chan Reply) Result {
	changed, stop := w.index.Notify(now.addr)
	defer stop()
	var reply *Reply
	for {
		w.assess(&now)
		left := now.limit() - time.Since(began)
		if r := w.ending(ctx, now, reply, left <= 0); r.Outcome != None {
			return r
		}
		var deadline <-chan time.Time
		if left > 0 {
			deadline = time.After(left)
		}
		select {
		case r := <-replied:
			reply, replied = &r, nil
		case <-deadline:
		case <-changed:
		case <-ctx.Done():
		case <-w.stopped:
		}
	}
}

// ending returns the zero Result for as long as a hold goes on.
func (w *Waiter) ending(ctx context.Context, now assessment, reply *Reply, ranOut bool) Result {
	switch {
	case now.taken != None:
		return Result{Outcome: now.taken}
	case w.stopping() || ctx.Err() != nil: // before Settled, since stopping ends all starts
		return Result{Outcome: Aborted}
	case now.limit() == 0:
		return Result{Outcome: Settled}
	case !ranOut:
		return Result{}
	}
	if members := w.assumed(now); members != nil {
		return Result{Outcome: Assumed, Assumed: members}
	}
	// A terminating member may still show the address. Its name passes the check of its own Service's members.
	if holders := w.Holders(now.addr); len(holders) > 0 {
		if slices.ContainsFunc(holders, func(h podindex.Holder) bool { return slices.Contains(now.peerIn, serviceOf(h.Member)) }) {
			return Result{Outcome: Timeout}
		}
		return Result{Outcome: Timeout, Change: now.change(Reply{HasAnswer: true, Final: true}, false)}
	}
	if reply == nil {
		return Result{}
	}
	return Result{Outcome: Timeout, Change: now.change(*reply, false)}
}
