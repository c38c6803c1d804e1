package podptr

import (
	"cmp"
	"slices"
	"sync"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
)

// start runs in OnStartup, when the block's other plugins are known. It does not wait for the API.
func (p *podPTR) start(block *dnsserver.Config) error {
	for _, warning := range chainWarnings(block.Handlers()) {
		log.Warning(warning)
	}
	p.traced = block.Handler("trace") != nil

	k := kubernetesIn(block)
	api := p.api
	if api == nil {
		var err error
		if api, err = k.api(); err != nil {
			return err
		}
	}
	c, err := running.add(p, api)
	if err != nil {
		return err
	}
	p.attach(c, cmp.Or(p.domain, k.domain()), k.exposed())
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
