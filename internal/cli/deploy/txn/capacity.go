package txn

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
)

// measureTimeout bounds the questions to all pods together, where port-forwarding hangs.
const measureTimeout = 10 * time.Second

// A side is one of the two Deployments behind the Service.
type side int

const (
	originalSide side = iota
	podptrSide
)

// strength counts the pods of one side.
type strength struct{ serving, wanted int32 }

func (s strength) full() bool { return s.wanted > 0 && s.serving >= s.wanted }

// capacity is how much DNS a cluster has at one moment.
type capacity struct{ original, podptr strength }

func (c capacity) serving() int32 { return c.original.serving + c.podptr.serving }

func (c capacity) String() string {
	return fmt.Sprintf("%d of podptr's %d, and %d of the original CoreDNS's %d", c.podptr.serving, c.podptr.wanted, c.original.serving, c.original.wanted)
}

func (c capacity) split(s side) (own, other strength) {
	if s == originalSide {
		return c.original, c.podptr
	}
	return c.podptr, c.original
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

// Serves reports whether any pod of s serves DNS.
func Serves(ctx context.Context, cluster kube.Cluster, s *clusterdns.Objects) (bool, error) {
	have, err := site{Cluster: cluster}.measure(ctx, s)
	return have.serving() > 0, err
}

// measure counts the pods that are ready and answer. If none can be asked, as without
// port-forwarding, it goes by readiness.
func (c site) measure(ctx context.Context, s *clusterdns.Objects) (capacity, error) {
	ready, err := clusterdns.ListReplicas(ctx, c.Client, s.Service)
	if err != nil {
		return capacity{}, err
	}
	ready = slices.DeleteFunc(ready, func(r clusterdns.Replica) bool { return !r.Ready() })
	corefiles := make([]*corefile.File, len(ready))
	for i, r := range ready {
		source := clusterdns.ReadSource(ctx, c.Client, s.Service, &r.Pod.Spec)
		if source.Unknown() {
			return capacity{}, source.Err
		}
		corefiles[i] = source.Corefile
	}

	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	failures := make([]error, len(ready))
	var askingWorks atomic.Bool
	var group errgroup.Group
	group.SetLimit(clusterdns.ParallelRequests)
	for i, r := range ready {
		group.Go(func() error {
			if f := corefiles[i]; f != nil { // or else there is no telling what to ask
				if failures[i] = r.CheckAnswer(ctx, c.Dial, s.Service, f); failures[i] == nil {
					askingWorks.Store(true)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // errors are in failures

	result := capacity{original: strength{wanted: clusterdns.Replicas(s.Original)}, podptr: strength{wanted: clusterdns.Replicas(s.Deployment)}}
	for i, r := range ready {
		switch err := failures[i]; {
		case clusterdns.IsWrongAnswer(err) || err != nil && askingWorks.Load():
		case clusterdns.MadeByInstall(r.Pod):
			result.podptr.serving++
		default:
			result.original.serving++
		}
	}
	// Pods beyond what a Deployment wants are about to go.
	result.original.serving, result.podptr.serving = min(result.original.serving, result.original.wanted), min(result.podptr.serving, result.podptr.wanted)
	return result, nil
}

func (of side) in(s *clusterdns.Objects) *appsv1.Deployment {
	if of == originalSide {
		return s.Original
	}
	return s.Deployment
}
