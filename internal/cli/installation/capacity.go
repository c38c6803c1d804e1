package installation

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/poll"
)

const (
	// measureTimeout bounds the questions to all pods together, where port-forwarding hangs.
	measureTimeout = 10 * time.Second

	// ParallelRequests to replicas spare the API server in clusters that have many.
	ParallelRequests = 8
)

// A side is one of the two Deployments behind the Service.
type side int

const (
	neither side = iota
	stockSide
	podptrSide
)

// strength counts the pods of one side.
type strength struct{ serving, wanted int32 }

func (s strength) full() bool { return s.wanted > 0 && s.serving >= s.wanted }

// capacity is how much DNS a cluster has at one moment.
type capacity struct{ stock, podptr strength }

func (c capacity) serving() int32 { return c.stock.serving + c.podptr.serving }

func (c capacity) split(s side) (own, other strength) {
	if s == stockSide {
		return c.stock, c.podptr
	}
	return c.podptr, c.stock
}

// needs reports whether DNS would suffer if one side went back from c to what it was in found.
func (c capacity) needs(s side, found capacity) bool {
	now, other := c.split(s)
	before, _ := found.split(s)
	switch {
	case other.full():
		return false // the other side can do it all
	case before.full() && before.wanted >= now.wanted:
		return false // what the undo restores was working, and is no smaller
	case c.serving() == 0:
		return true // pods that are still starting are the only chance
	}
	return now.serving > before.serving
}

// checkDispensable returns a permanent error if undoing a change to one side would cost DNS.
func (j *Journal) checkDispensable(ctx context.Context, s side) error {
	if s == neither {
		return nil
	}
	now, err := j.measure(ctx, j.state)
	if err != nil || !now.needs(s, j.found) {
		return err
	}
	return poll.Permanent(fmt.Errorf("that could leave less DNS. Pods that serve now: %d of %d of %s, and %d of %d of the cluster's own",
		now.podptr.serving, now.podptr.wanted, Name, now.stock.serving, now.stock.wanted))
}

func (c *Cluster) requireDNS(ctx context.Context, s *State) error {
	return await(ctx, func() error {
		now, err := c.measure(ctx, s)
		if err == nil && now.serving() == 0 {
			return poll.Permanent(fmt.Errorf("no pod serves cluster DNS; %q says why", c.Command("status")))
		}
		return err
	})
}

// measure counts the pods that are ready and answer. If none can be asked, as without
// port-forwarding, it goes by readiness.
func (c *Cluster) measure(ctx context.Context, s *State) (capacity, error) {
	latest, err := c.read(ctx, s.Service)
	if err != nil {
		return capacity{}, err
	}
	ready, err := clusterdns.ListReplicas(ctx, c.Client, s.Service)
	if err != nil {
		return capacity{}, err
	}
	ready = slices.DeleteFunc(ready, func(r clusterdns.Replica) bool { return !r.Ready() })

	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	failures := make([]error, len(ready))
	var askingWorks atomic.Bool
	var group errgroup.Group
	group.SetLimit(ParallelRequests)
	for i, r := range ready {
		group.Go(func() error {
			if f, err := r.Corefile(ctx, c.Client); err == nil { // or else there is no telling what to ask
				if failures[i] = c.CheckAnswer(ctx, r, s.Service, f); failures[i] == nil {
					askingWorks.Store(true)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // errors are in failures

	result := capacity{stock: strength{wanted: Replicas(latest.Stock)}, podptr: strength{wanted: Replicas(latest.Deployment)}}
	for i, r := range ready {
		switch err := failures[i]; {
		case IsWrongAnswer(err) || err != nil && askingWorks.Load():
		case Owns(r.Pod):
			result.podptr.serving++
		default:
			result.stock.serving++
		}
	}
	return result, nil
}
