package podptr

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/podptr/podptr/internal/version"
	"github.com/podptr/podptr/podindex"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"

	"k8s.io/client-go/rest"
)

// cluster is what all server blocks with one API connection share, across reloads too.
type cluster struct {
	api     *rest.Config
	index   *podindex.Index
	limits  *limits
	stop    context.CancelFunc
	stopped <-chan struct{}
}

func startCluster(api *rest.Config) (*cluster, error) {
	config := rest.CopyConfig(api)
	config.UserAgent = pluginName + "/" + version.Tag
	index, err := podindex.New(config, log)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	go index.Run(ctx)
	go tightenHeap(ctx, index.Synced)
	return &cluster{api: api, index: index, limits: newLimits(), stop: stop, stopped: ctx.Done()}, nil
}

// running outlives caddy's instances, which is how an index survives a reload.
var running = registry{clusters: map[*podPTR]*cluster{}}

// registry keeps each cluster running for as long as a plugin uses it.
type registry struct {
	mu       sync.Mutex
	clusters map[*podPTR]*cluster
}

func (r *registry) add(p *podPTR, api *rest.Config) (*cluster, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.clusters {
		if sameConnection(*c.api, *api) {
			r.clusters[p] = c
			return c, nil
		}
	}
	c, err := startCluster(api)
	if err == nil {
		r.clusters[p] = c
	}
	return c, err
}

// sameConnection compares all settings. A kubeconfig's proxy-url has become a function by now, and functions are never equal.
func sameConnection(a, b rest.Config) bool {
	if a.Proxy != nil && b.Proxy != nil {
		proxyA, errA := a.Proxy(&http.Request{})
		proxyB, errB := b.Proxy(&http.Request{})
		if errA == nil && errB == nil && reflect.DeepEqual(proxyA, proxyB) {
			a.Proxy, b.Proxy = nil, nil
		}
	}
	return reflect.DeepEqual(a, b)
}

// remove may be called twice, and does not wait for the index to stop.
func (r *registry) remove(p *podPTR) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, ok := r.clusters[p]
	delete(r.clusters, p)
	if ok && !slices.Contains(slices.Collect(maps.Values(r.clusters)), c) {
		c.stop()
	}
}

func (r *registry) plugins() []*podPTR {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(r.clusters)), func(p *podPTR) bool { return !p.attached.Load() })
}

// start runs in OnStartup, when the block's other plugins are known. It does not wait for the API.
func (p *podPTR) start(block *dnsserver.Config) error {
	for _, warning := range chainWarnings(block.Handlers()) {
		log.Warning(warning)
	}
	p.traced = block.Handler("trace") != nil

	stock := stockIn(block)
	api := p.api
	if api == nil {
		var err error
		if api, err = stock.api(); err != nil {
			return err
		}
	}
	c, err := running.add(p, api)
	if err != nil {
		return err
	}
	p.attach(c, cmp.Or(p.domain, stock.domain()), stock.exposed())
	return nil
}

// stopWithInstance stops p when a reload has replaced it, or when the process ends. OnShutdown
// runs in both cases, but on SIGTERM it comes before lameduck, during which pods still start.
func stopWithInstance(c *caddy.Controller, p *podPTR) {
	var mu sync.Mutex // signals and the reload plugin run hooks from different goroutines
	reloading := false
	hook := func(f func()) func() error {
		return func() error {
			mu.Lock()
			defer mu.Unlock()
			f()
			return nil
		}
	}
	c.OnRestart(hook(func() { reloading = true }))
	c.OnRestartFailed(hook(func() { reloading = false }))
	c.OnShutdown(hook(func() {
		if reloading {
			running.remove(p)
		}
	}))
	c.OnFinalShutdown(hook(func() { running.remove(p) }))
}

// stopIfReloadFails covers a reload that fails after OnStartup, as on a port in use. Caddy then
// tells only the old instance, which need not contain podptr, so the hook is added from here.
func stopIfReloadFails(p *podPTR) {
	instances := caddy.Instances()
	if !p.readyBy.IsZero() || len(instances) < 2 {
		return
	}
	old, own := instances[len(instances)-2], instances[len(instances)-1]
	old.OnRestartFailed = append(old.OnRestartFailed, func() error {
		// Caddy also reports failure when the new servers are live and only an old hook has failed.
		if p != nil && !slices.Contains(caddy.Instances(), own) {
			running.remove(p)
			p, own = nil, nil // the hook stays for as long as the old instance does
		}
		return nil
	})
}
