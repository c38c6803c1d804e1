package hold

import (
	"context"
	"net/netip"
	"time"

	"github.com/podptr/podptr/podindex"
)

// nameWait covers a replica that is a moment behind another, and leaves etcd half of the 2 s that a dial may take.
const nameWait = time.Second

// ForName holds an A or AAAA query for a member that is starting. Whoever has just had the member's PTR
// from one replica may come to confirm it at another, which has not yet heard of the address.
func (w *Waiter) ForName(ctx context.Context, client netip.Addr, m podindex.Member, askChain AskChain) Outcome {
	start := w.View.StartOf(m)
	if start == 0 || !w.mayHold() {
		return None
	}
	// All queries of one client share one deadline, so its A and AAAA queries are held together, and only once.
	first := w.nameHistory.open(key{client: client, name: m.Name}, start, time.Now())
	left := time.Until(first.Add(min(nameWait, w.Wait)))
	if left <= 0 {
		return None
	}
	release := w.slots.forName(client)
	if release == nil {
		return Overflow
	}
	defer release()

	changed, stop := w.index.NotifyMember(m)
	defer stop()
	check := func() Outcome {
		starting := w.View.StartOf(m) != 0
		if _, addrs := w.View.Addresses(m.Name); len(addrs) > 0 {
			return Member
		} else if !starting {
			return Settled
		}
		return None
	}
	replied := askChain()
	outcome, _ := await(ctx, w.State, time.After(left), changed, check)
	if outcome == Timeout {
		outcome, _ = await(ctx, w.State, replied, changed, check)
	}
	return outcome
}
