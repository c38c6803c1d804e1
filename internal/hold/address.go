package hold

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/podindex"

	"github.com/miekg/dns"
)

// assessment is a query's situation at one moment, with what else was known then.
type assessment struct {
	situation
	addr        netip.Addr
	index       podindex.Survey
	latestStart uint64 // the latest start that gives the client a fresh history
	replied     bool   // the chain has
	final       bool   // with NOERROR or NXDOMAIN, after which a resolver does not ask again
}

// assess brings all that a has from the index up to date.
func (w *Waiter) assess(a *assessment) {
	a.index = w.View.Survey(a.Client, a.addr)
	client, starts := a.index.Client, a.index.Starts

	a.role, a.resolver = roleOf(client, w.Forwarders), client.Resolver
	a.ownServiceHasJoiner = ownServiceHasJoiner(client)
	a.ownJoinerIsAssumed = slices.ContainsFunc(client.JoiningServices, func(s podindex.Service) bool { return w.Assumes(s.Namespace, s.Name) })
	a.anyStarting, a.anyEtcdHasJoiner = starts.Any, starts.AnyEtcdHasJoiner
	a.inPodNetwork, a.private = w.inPodNetwork(a.addr, a.index.InPodBlock), w.private(a.addr)
	a.handMade, a.announced = w.HandMade(a.addr), len(a.index.Announcers) > 0

	a.latestStart = client.LatestOwnStart
	if a.role == forwarder {
		a.latestStart = max(a.latestStart, starts.LatestEtcd)
	}
}

// noteReply takes in the chain's reply, which is nil if it wrote none.
func (w *Waiter) noteReply(a *assessment, reply *dns.Msg) {
	a.replied = true
	if reply == nil {
		return
	}
	a.final = reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError
	for _, rr := range reply.Answer {
		if ptr, ok := rr.(*dns.PTR); ok {
			isExternal := !dns.IsSubDomain(w.Domain, ptr.Ptr) && !arpa.MadeFrom(ptr.Ptr, a.addr)
			a.hasPTR, a.hasExternalPTR = true, a.hasExternalPTR || isExternal
		}
	}
}

// MayHoldFor is a cheap test of whether ForAddress has anything to do with an unassigned address.
func (w *Waiter) MayHoldFor(addr netip.Addr) bool {
	return (w.InPodNetwork(addr) || w.private(addr)) && w.current()
}

// ForAddress holds a PTR query for an unassigned address, if the rules allow.
func (w *Waiter) ForAddress(ctx context.Context, q Query, addr netip.Addr, askChain AskChain) Result {
	now := assessment{situation: situation{Query: q, wait: w.Wait}, addr: addr}
	w.assess(&now)
	k := key{client: q.Client, addr: addr}
	earlier := w.history.recall(k, now.latestStart)
	now.heldBefore, now.unsuccessful = !earlier.first.IsZero(), earlier.unsuccessful
	if r := w.guess(now, false); r.Outcome != None {
		return r
	}
	if earlier.assumed {
		if r := w.guess(now, true); r.Outcome == Assumed {
			return r
		}
	}
	if now.limit() == 0 {
		return Result{}
	}
	release := w.slots.forAddress(k, now.situation)
	switch {
	case release == nil && now.idle():
		return Result{Outcome: Idle}
	case release == nil:
		return Result{Outcome: Overflow}
	}
	defer release()

	began := time.Now()
	w.history.open(k, now.latestStart, began)
	r := w.hold(ctx, now, began, askChain())
	w.history.close(k, began, r.Outcome)
	r.Took = new(time.Since(began))
	return r
}

// hold asks for the query's limit again at each event, at the chain's reply and at the deadline.
func (w *Waiter) hold(ctx context.Context, now assessment, began time.Time, replied <-chan *dns.Msg) Result {
	changed, stop := w.index.Notify(now.addr)
	defer stop()
	for {
		w.assess(&now)
		left := now.limit() - time.Since(began)
		if r := w.ending(ctx, now, left <= 0); r.Outcome != None {
			if r.Outcome == Timeout && now.ownServiceHasJoiner {
				w.warnOfTimeout(now)
			}
			return r
		}
		var deadline <-chan time.Time
		if left > 0 {
			deadline = time.After(left)
		}
		select {
		case reply := <-replied:
			w.noteReply(&now, reply)
			replied = nil
		case <-deadline:
		case <-changed:
		case <-ctx.Done():
		case <-w.stopped:
		}
	}
}

// ending returns the zero Result for as long as a hold goes on.
func (w *Waiter) ending(ctx context.Context, now assessment, ranOut bool) Result {
	known := now.index.Address
	switch {
	case !known.Unassigned && known.Member().Name != "":
		return Result{Outcome: Member}
	case !known.Unassigned:
		return Result{Outcome: Other}
	case w.stopping() && now.mayBeMadeToAskAgain():
		return Result{Outcome: Aborted, Change: Refuse}
	case w.stopping() || ctx.Err() != nil: // before Settled, since stopping ends all starts
		return Result{Outcome: Aborted}
	case now.limit() == 0:
		return Result{Outcome: Settled}
	}
	if r := w.guess(now, ranOut); r.Outcome != None {
		return r
	}
	// A member with a stale claim keeps its name, which passes the check of its own Service's members.
	passes := slices.Contains(now.index.Client.JoiningServices, known.Member().Service)
	switch {
	case !ranOut || !now.replied: // the client would be waiting for the chain anyway
		return Result{}
	case now.idle():
		return Result{Outcome: Idle}
	case now.truncates() && now.final && !passes:
		return Result{Outcome: Timeout, Change: Truncate}
	}
	return Result{Outcome: Timeout}
}
