package podptr

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/version"
	"github.com/podptr/podptr/podindex"

	"github.com/coredns/caddy"

	"k8s.io/client-go/rest"
)

// sharedIndex is a running index, which all server blocks with one API connection share, across reloads too.
type sharedIndex struct {
	api   *rest.Config
	index *podindex.Index
	stop  context.CancelFunc
	holds *hold.State

	abandoned abandonedQueries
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
	return &sharedIndex{api: api, index: index, stop: stop, holds: hold.NewState(index, ctx.Done())}, nil
}

// running outlives caddy's instances, which is how an index survives a reload.
var running = registry{users: map[*podPTR]use{}}

// registry keeps each index running for as long as a plugin uses it.
type registry struct {
	mu    sync.Mutex
	users map[*podPTR]use
}

// use is the index of one plugin, and the caddy instance that the plugin belongs to.
type use struct {
	shared   *sharedIndex
	instance *caddy.Instance
}

// add returns the index for a plugin that is starting, and starts one if the connection is new.
func (r *registry) add(p *podPTR, api *rest.Config) (shared *sharedIndex, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, u := range r.users {
		if sameConnection(*u.shared.api, *api) {
			shared = u.shared
		}
	}
	if shared == nil {
		if shared, err = startIndex(api); err != nil {
			return nil, err
		}
	}
	u := use{shared: shared}
	if instances := caddy.Instances(); len(instances) > 0 {
		u.instance = instances[len(instances)-1] // caddy lists an instance just before it starts it
	}
	r.users[p] = u
	return shared, nil
}

// remove may be called twice, and does not wait for the index to stop.
func (r *registry) remove(p *podPTR) {
	r.removeIf(func(user *podPTR, _ use) bool { return user == p })
}

// removeDiscarded removes the plugins of the instances that a reload has replaced or failed to start.
// It has the form of a hook and must run in one, since caddy's list of instances has no lock.
func (r *registry) removeDiscarded() error {
	r.removeIf(func(_ *podPTR, u use) bool {
		return u.instance != nil && !slices.Contains(caddy.Instances(), u.instance)
	})
	return nil
}

func (r *registry) removeIf(gone func(*podPTR, use) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	unused := map[*sharedIndex]bool{}
	for _, u := range r.users {
		unused[u.shared] = true
	}
	maps.DeleteFunc(r.users, gone)
	for _, u := range r.users {
		delete(unused, u.shared)
	}
	for shared := range unused {
		shared.stop()
	}
}

// plugins returns those that can be asked for their gauges.
func (r *registry) plugins() []*podPTR {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(r.users)), func(p *podPTR) bool { return !p.attached.Load() })
}

// sameConnection reports whether an index that was started with a can serve in place of one for b.
func sameConnection(a, b rest.Config) bool {
	// A running client reads its token file again as the token rotates.
	if a.BearerTokenFile != "" {
		a.BearerToken, b.BearerToken = "", ""
	}
	// A kubeconfig's proxy-url has become a function by now, and functions are never equal.
	if a.Proxy != nil && b.Proxy != nil {
		proxyA, errA := a.Proxy(&http.Request{})
		proxyB, errB := b.Proxy(&http.Request{})
		if errA == nil && errB == nil && reflect.DeepEqual(proxyA, proxyB) {
			a.Proxy, b.Proxy = nil, nil
		}
	}
	return reflect.DeepEqual(a, b)
}
