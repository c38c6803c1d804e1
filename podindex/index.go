// Package podindex knows which member of a headless Service holds an address, and which
// members are still waiting for one. It follows the pods and Services of one cluster
// through two informers.
package podindex

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"k8s.io/client-go/rest"
)

// Logger receives the index's changes of state: the first sync, an outage and its end.
type Logger interface {
	Infof(format string, args ...any)
	Warningf(format string, args ...any)
}

// Index is a compact copy of what the membership rule needs of every pod and Service.
//
// It is safe for concurrent use. Apart from starts and released addresses, its content depends only on
// the objects it has seen last, not on the order of their events. Each event is applied atomically; a
// relist is applied object by object, so that it never stalls a reader. Until Synced, the content is
// incomplete. While the API server is away, and after Run has returned, it keeps the last known state.
type Index struct {
	health  *health
	sources []*source

	// mu guards the rest. It is never held for work that grows with the number of pods.
	mu          sync.RWMutex
	owners      map[ip]*pod   // the winning claim on each address
	otherClaims map[ip][]*pod // the other claims, sorted by byClaim; almost always empty
	announcers  map[ip][]*pod // members without an address, by the one that they announce
	blocks      map[ip]int    // the number of claims in each /16 and /48
	nodes       map[ip]*node
	clusterIPs  map[ip]int32 // counted, because a relist can briefly show two Services with one
	groups      map[Service]*group
	names       map[string][]*pod   // members by Member.Name
	starting    map[*group]struct{} // groups with a starting member
	listeners   map[subject][]chan struct{}
	releases    *simplelru.LRU[release, time.Time] // when members gave up addresses

	// startsVersion grows with each change that outdates a startSummary.
	startsVersion uint64
	// podsListed says that the first list of pods is in, so that any later start is seen to begin.
	podsListed bool
}

// New returns an index of the cluster that config leads to. It makes no request before Run.
func New(config *rest.Config, log Logger) (*Index, error) {
	ix := newIndex()
	ix.health = newHealth(log, config.Host, ix.notifyAllLocking)
	var err error
	if ix.sources, err = newSources(config, ix); err != nil {
		return nil, fmt.Errorf("client for %s: %w", config.Host, err)
	}
	return ix, nil
}

func newIndex() *Index {
	return &Index{
		owners:      map[ip]*pod{},
		otherClaims: map[ip][]*pod{},
		announcers:  map[ip][]*pod{},
		blocks:      map[ip]int{},
		nodes:       map[ip]*node{},
		clusterIPs:  map[ip]int32{},
		groups:      map[Service]*group{},
		names:       map[string][]*pod{},
		starting:    map[*group]struct{}{},
		listeners:   map[subject][]chan struct{}{},
		releases:    newReleases(),
	}
}

// Run keeps the index current until ctx ends, retrying every failure. Call it once.
func (ix *Index) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, s := range ix.sources {
		wg.Go(func() { s.run(ctx) })
	}
	wg.Wait()

	// Nobody will be seen to get an address now, and the timers would keep the index alive.
	ix.mu.Lock()
	defer ix.mu.Unlock()
	for g := range ix.starting {
		for _, s := range g.starts {
			ix.endStart(s.pod)
		}
	}
}

// Synced reports whether pods and Services have both been listed and watched. It stays true.
func (ix *Index) Synced() bool { return ix.health.synced.Load() }

// Healthy reports whether the index is current: both watches work, and no list is under way.
func (ix *Index) Healthy() bool { return ix.health.healthy.Load() }

// UnhealthyFor returns how long Healthy has been false, or 0 while it is true.
func (ix *Index) UnhealthyFor() time.Duration {
	if ix.Healthy() {
		return 0
	}
	return time.Since(*ix.health.unhealthySince.Load())
}

// drop removes v from the list at m[key], and the key with its last value.
func drop[K, V comparable](m map[K][]V, key K, v V) {
	if rest := slices.DeleteFunc(m[key], func(e V) bool { return e == v }); len(rest) > 0 {
		m[key] = rest
	} else {
		delete(m, key)
	}
}

// count adds delta to m[key], and removes the key at zero.
func count[K comparable, N int | int32](m map[K]N, key K, delta N) {
	if m[key] += delta; m[key] == 0 {
		delete(m, key)
	}
}
