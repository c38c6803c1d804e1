package podptr

import (
	"github.com/podptr/podptr/internal/stanza"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func init() { plugin.Register(pluginName, setup) }

// setup starts nothing: caddy calls no hook of an instance whose Corefile turns out to be bad.
func setup(c *caddy.Controller) error {
	opts, err := parse(c)
	if err != nil {
		return plugin.Error(pluginName, err)
	}
	p := &podPTR{options: opts}
	config := dnsserver.GetConfig(c)
	config.AddPlugin(func(next plugin.Handler) plugin.Handler {
		p.next = next
		return p
	})

	p.addHooks(c, config)
	return nil
}

// options is a parsed stanza, with the kubeconfig that it names.
type options struct {
	stanza.Options
	api *rest.Config // nil if not given
}

func parse(c *caddy.Controller) (o options, err error) {
	o.Options, err = stanza.Parse(&c.Dispenser, func(file, context string) (err error) {
		rules, overrides := &clientcmd.ClientConfigLoadingRules{ExplicitPath: file}, &clientcmd.ConfigOverrides{CurrentContext: context}
		o.api, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
		return err
	})
	return o, err
}
