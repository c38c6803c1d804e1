package podptr

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	// quickWait is how long podptr's answer waits for the rest of the chain where a slow upstream must not delay it.
	quickWait = 250 * time.Millisecond
	// maxAbandoned is far below the max_concurrent of 1000 that kubeadm gives the forward plugin.
	maxAbandoned = 128
)

// abandonedQueries counts the queries that the chain is still working on after quickReply has given up on them.
// Each keeps one of the forward plugin's max_concurrent slots for seconds, while its client is free
// to ask again. Without a limit, a few clients and a silent upstream would get all other lookups refused.
type abandonedQueries struct{ count atomic.Int32 }

// quickReply returns the chain's reply if that comes within quickWait, and otherwise nil.
// While maxAbandoned queries are unanswered, it sends the chain no new ones.
func (a *abandonedQueries) quickReply(ctx context.Context, q *clientQuery) *dns.Msg {
	if q.asked == nil && a.count.Load() >= maxAbandoned {
		return nil
	}
	reply, inTime := q.nextReplyWithin(ctx, quickWait)
	if !inTime {
		done := q.asked.done
		a.count.Add(1)
		go func() {
			<-done
			a.count.Add(-1)
		}()
	}
	return reply
}
