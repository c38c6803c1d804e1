package podptr

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/podptr/podptr/internal/version"
	"github.com/podptr/podptr/podindex"

	"k8s.io/client-go/rest"
)

// sharedIndex is a running index, which all server blocks with one API connection share, across reloads too.
type sharedIndex struct {
	api     *rest.Config
	index   *podindex.Index
	limits  *limits
	stop    context.CancelFunc
	stopped <-chan struct{}
}

func startIndex(api *rest.Config) (*sharedIndex, error) {
	config := rest.CopyConfig(api)
	config.UserAgent = pluginName + "/" + version.Tag
	index, err := podindex.New(config, log)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	go index.Run(ctx)
	go tightenHeap(ctx, index.Synced)
	return &sharedIndex{api: api, index: index, limits: newLimits(), stop: stop, stopped: ctx.Done()}, nil
}

// running outlives caddy's instances, which is how an index survives a reload.
var running = registry{indexes: map[*podPTR]*sharedIndex{}}

// registry keeps each index running for as long as a plugin uses it.
type registry struct {
	mu      sync.Mutex
	indexes map[*podPTR]*sharedIndex
}

func (r *registry) add(p *podPTR, api *rest.Config) (*sharedIndex, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.indexes {
		if sameConnection(*c.api, *api) {
			r.indexes[p] = c
			return c, nil
		}
	}
	c, err := startIndex(api)
	if err == nil {
		r.indexes[p] = c
	}
	return c, err
}

// remove may be called twice, and does not wait for the index to stop.
func (r *registry) remove(p *podPTR) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, ok := r.indexes[p]
	delete(r.indexes, p)
	if ok && !slices.Contains(slices.Collect(maps.Values(r.indexes)), c) {
		c.stop()
	}
}

func (r *registry) plugins() []*podPTR {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(r.indexes)), func(p *podPTR) bool { return !p.attached.Load() })
}
