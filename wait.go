package podptr

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/podindex"
)

// nameWait covers a replica that is a moment behind another, and leaves etcd half of the 2 s that a dial may take.
const nameWait = time.Second

// assessment is the policy's view of a PTR query for a free address, at one moment.
type assessment struct {
	terms
	role        role
	fellowIn    []podindex.Service
	latestStart uint64 // the latest start that gives the asker a fresh history
	ranOut      bool   // an earlier hold of this asker for this address ran out
}

func (p *podPTR) assess(a asking) assessment {
	s := situation{near: p.near(a.addr), private: p.private(a.addr)}
	if !s.near && !s.private {
		return assessment{role: otherPod}
	}
	ties := p.view.Ties(a.asker)
	s.role = roleOf(p.view.Lookup(a.asker), ties, p.Forwarders)
	latestStart := ties.LatestOwnStart
	if rules[s.role].relay {
		latestStart = max(latestStart, ties.LatestEtcdStart)
	}
	past := p.shared.history.recall(a, latestStart)
	s.strikes, s.handMade = past.strikes, p.kubernetes.HasHandMadeEndpoint(a.addr)
	return assessment{terms: termsFor(s, p.Wait), role: s.role, fellowIn: ties.FellowIn, latestStart: latestStart, ranOut: past.ranOut}
}

// awaitAddress holds a PTR query for a free address, if the policy allows. The kubelet reports a pod's
// address only after its containers have started, so a peer's lookup is usually ahead of the API.
// Unless it has decided the query, the caller goes by what the index knows afterwards.
func (p *podPTR) awaitAddress(ctx context.Context, q *clientQuery, addr netip.Addr) (v verdict, decided bool) {
	if p.Wait == 0 || !p.shared.index.Healthy() {
		return verdict{}, false
	}
	a := asking{asker: q.asker(), addr: addr}
	now := p.assess(a)
	if now.ranOut {
		if answer := p.assumedPointers(q, addr, now); answer != nil {
			waits[outcomeAssumed].Inc()
			return verdict{answer: answer}, true
		}
	}
	if now.hold == 0 {
		return verdict{}, false
	}
	place := addressPlace(a, rules[now.role].relay)
	if !p.shared.places.take(place) {
		waits[outcomeOverflow].Inc()
		return verdict{}, false
	}
	defer p.shared.places.leave(place)

	began := time.Now()
	deadline := began.Add(now.hold)
	p.shared.history.open(a, now.latestStart, began)
	changed, stop := p.shared.index.Notify(addr)
	defer stop()
	result := p.hold(ctx, q, deadline, changed, func() outcome { return p.addressOutcome(a) })
	waitDuration.Observe(time.Since(began).Seconds())
	p.shared.history.close(a, began, result)

	if result == outcomeTimeout {
		v, decided = p.afterTimeout(ctx, q, a, deadline)
		if v.answer != nil {
			result = outcomeAssumed
		}
	}
	waits[result].Inc()
	return v, decided
}

// addressOutcome says whether a hold for an address is over, and why.
func (p *podPTR) addressOutcome(a asking) outcome {
	// The asker first: the event that ends a start may also report the address, and must not be seen by half.
	role := roleOf(p.view.Lookup(a.asker), p.view.Ties(a.asker), p.Forwarders)
	switch known := p.view.Lookup(a.addr); {
	case !known.Free && known.Member.Name != "":
		return outcomeMember
	case !known.Free:
		return outcomeOther
	case !known.Pending || role == otherPod:
		return outcomeSettled
	}
	return stillWaiting
}

// afterTimeout gives a join whose address is late the last help that there is.
func (p *podPTR) afterTimeout(ctx context.Context, q *clientQuery, a asking, deadline time.Time) (v verdict, decided bool) {
	now := p.assess(a)
	if answer := p.assumedPointers(q, a.addr, now); answer != nil {
		return verdict{answer: answer}, true
	}
	// A terminating member of the same Service may still show the address, and its name passes etcd's check.
	hasGoodName := slices.ContainsFunc(p.holders(a.addr), func(h podindex.Holder) bool { return slices.Contains(now.fellowIn, serviceOf(h.Member)) })
	if now.mayIgnore && !hasGoodName && overPlainDNS(ctx) && p.shared.history.ignore(a, deadline) {
		return verdict{noReply: true}, true
	}
	return verdict{}, false
}

// awaitName holds an A or AAAA query for a member that is starting. Whoever has just had the member's PTR
// from one replica may come to confirm it at another, which has not yet heard of the address.
func (p *podPTR) awaitName(ctx context.Context, q *clientQuery, m podindex.Member) {
	start := p.view.StartOf(m)
	if start == 0 || p.Wait == 0 || !p.shared.index.Healthy() {
		return
	}
	// All queries of one asker share one deadline, so its A and AAAA queries are held together, and only once.
	a, now := asking{asker: q.asker(), name: m.Name}, time.Now()
	deadline := p.shared.nameHistory.open(a, start, now).Add(min(nameWait, p.Wait))
	if !now.Before(deadline) {
		return
	}
	place := namePlace(a)
	if !p.shared.places.take(place) {
		nameWaits[outcomeOverflow].Inc()
		return
	}
	defer p.shared.places.leave(place)

	changed, stop := p.shared.index.NotifyMember(m)
	defer stop()
	nameWaits[p.hold(ctx, q, deadline, changed, func() outcome {
		starting := p.view.StartOf(m) != 0
		if _, addrs := p.view.Addresses(m.Name); len(addrs) > 0 {
			return outcomeMember
		} else if !starting {
			return outcomeSettled
		}
		return stillWaiting
	})].Inc()
}

// hold blocks until check, which is called after each signal on changed, has an outcome.
func (p *podPTR) hold(ctx context.Context, q *clientQuery, deadline time.Time, changed <-chan struct{}, check func() outcome) outcome {
	q.askNextEarly(ctx)
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for ranOut := false; ; {
		switch result := check(); {
		case result != stillWaiting:
			return result
		case !p.shared.index.Healthy():
			return outcomeAborted
		case ranOut:
			return outcomeTimeout
		}
		select {
		case <-changed:
		case <-timer.C:
			ranOut = true
		case <-ctx.Done():
			return outcomeAborted
		case <-p.shared.stopped:
			return outcomeAborted
		}
	}
}
