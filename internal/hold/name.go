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
	if start == 0 || w.Wait == 0 || !w.current() {
		return None
	}
	asker := w.View.Client(client)
	if ownServiceHasJoiner(asker) {
		return None // etcd resolves a certificate's names after two PTR holds, which have used 9 s of its peer's 10 s
	}
	limit := min(nameWait, w.Wait, patience(roleOf(asker, w.Forwarders), asker.Resolver))
	// All queries of one client share one deadline, so its A and AAAA queries are held together, and only once.
	first := w.nameHistory.open(key{client: client, name: m.Name}, start, time.Now())
	left := time.Until(first.Add(limit))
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
	deadline, replied := time.After(left), askChain()
	for {
		starting := w.View.StartOf(m) != 0 // before the addresses, or an event between the two would end the hold as Settled
		_, addrs := w.View.Addresses(m.Name)
		switch {
		case len(addrs) > 0:
			return Member
		case w.stopping() || ctx.Err() != nil: // before Settled, since stopping ends all starts
			return Aborted
		case !starting:
			return Settled
		case deadline == nil && replied == nil:
			return Timeout
		}
		select {
		case <-deadline:
			deadline = nil
		case <-replied:
			replied = nil
		case <-changed:
		case <-ctx.Done():
		case <-w.stopped:
		}
	}
}
