package podptr

import (
	"time"

	"github.com/podptr/podptr/internal/kubeplugin"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
)

// addHooks ties the plugin's use of an index to the life of its caddy instance.
func (p *podPTR) addHooks(c *caddy.Controller, block *dnsserver.Config) {
	c.OnFirstStartup(func() error {
		p.readyBy = time.Now().Add(p.StartupTimeout)
		return nil
	})
	c.OnStartup(func() error {
		if err := p.start(block); err != nil {
			return plugin.Error(pluginName, err)
		}
		return nil
	})
	// After a reload, whether it failed or not, caddy tells only the old instance.
	// On SIGTERM, OnShutdown removes nothing, so podptr works on through lameduck.
	c.OnRestartFailed(running.removeDiscarded)
	c.OnShutdown(running.removeDiscarded)
	c.OnFinalShutdown(func() error {
		running.remove(p)
		return nil
	})
}

// start runs in OnStartup, when the block's other plugins are known. It does not wait for the API.
func (p *podPTR) start(block *dnsserver.Config) error {
	for _, warning := range chainWarnings(block.Handlers()) {
		log.Warning(warning)
	}
	k := kubeplugin.In(block)
	api := p.api
	if api == nil {
		var err error
		if api, err = k.API(); err != nil {
			return err
		}
	}
	shared, err := running.add(p, api)
	if err != nil {
		return err
	}
	p.attach(shared, k)
	// If the old instance has no podptr, no hook of ours has heard of an earlier reload's failure.
	return running.removeDiscarded()
}
