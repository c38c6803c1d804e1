package stanza

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/membership"

	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/plugin"

	"k8s.io/apimachinery/pkg/util/validation"
)

const directive = "podptr"

// Parse reads the podptr directives of one server block. It opens no file: it passes the arguments
// of the kubeconfig option to loadKubeconfig, whose error it reports with the line.
func Parse(c *caddyfile.Dispenser, loadKubeconfig func(file, context string) error) (Options, error) {
	o := Options{
		Wait: DefaultWait, TTL: defaultTTL, Addresses: AddressesPublished, StartupTimeout: defaultStartupTimeout,
		Aliases: map[membership.AliasForm]Scope{},
	}
	c.Next()
	for _, zone := range c.RemainingArgs() {
		if err := o.addZone(zone); err != nil {
			return o, c.Errf("zone %q: %v", zone, err)
		}
	}
	seen := map[string]bool{}
	for c.NextBlock() {
		name := c.Val()
		i := slices.IndexFunc(properties, func(p property) bool { return p.name == name })
		if i < 0 {
			return o, c.Errf("unknown property %q: want one of %s", name, strings.Join(PropertyNames(), ", "))
		}
		prop, args := properties[i], lineArgs(c)
		err := prop.apply(&o, args)
		if err == nil && seen[name] && prop.maxArgs != unlimited {
			err = errors.New("given twice")
		}
		if err == nil && name == "kubeconfig" {
			err = loadKubeconfig(o.Kubeconfig, o.KubeContext)
		}
		if err != nil {
			return o, c.Errf("%q: %v; want %s %s", strings.Join(append([]string{name}, args...), " "), err, name, prop.syntax)
		}
		seen[name] = true
	}
	if c.Next() {
		if c.Val() == directive {
			return o, fmt.Errorf("%s:%d - %w", c.File(), c.Line(), plugin.ErrOnce)
		}
		return o, c.Errf("unexpected %q: properties go between braces, with the opening one on the %s line", c.Val(), directive)
	}
	if o.Forwarders == nil {
		o.Forwarders = DefaultForwarders
	}
	return o, nil
}

// lineArgs is RemainingArgs, but leaves the closing brace of "podptr { ttl 1 }" to NextBlock.
func lineArgs(c *caddyfile.Dispenser) []string {
	var args []string
	for ahead := *c; ahead.NextArg() && ahead.Val() != "}"; c.NextArg() {
		args = append(args, ahead.Val())
	}
	return args
}

// addZone reads a zone itself, because CoreDNS's helper takes a bad CIDR for a name or drops it.
func (o *Options) addZone(arg string) error {
	if strings.Contains(arg, "/") {
		prefix, err := netip.ParsePrefix(arg)
		if err != nil || prefix.Addr().Is4In6() {
			return errors.New("want a CIDR such as 10.244.0.0/16 or fd00::/48")
		}
		o.Ranges = append(o.Ranges, prefix.Masked())
		return nil
	}
	name := strings.ToLower(strings.TrimSuffix(arg, "."))
	if prefix, ok := arpa.ParseZone(name + "."); ok {
		o.Ranges = append(o.Ranges, prefix)
		return nil
	}
	_, notAddr := netip.ParseAddr(name)
	switch {
	case arg == "." || name == "arpa":
		o.Ranges = append(o.Ranges, netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0"))
	case strings.HasSuffix(name, "in-addr.arpa") || strings.HasSuffix(name, "ip6.arpa"):
		return errors.New("want a reverse zone such as 244.10.in-addr.arpa or d.f.ip6.arpa, or a CIDR")
	case notAddr == nil || strings.Trim(name, "0123456789.") == "":
		return errors.New("want a CIDR with its length, such as 10.244.0.0/16")
	case slices.ContainsFunc(strings.Split(name, "."), notLabel):
		return errors.New("want a CIDR, a reverse zone or a cluster domain such as cluster.local")
	case o.Domain != "" && o.Domain != name+".":
		return fmt.Errorf("want one forward zone, the cluster domain, and %q is already given (properties go between braces)", o.Domain)
	default:
		o.Domain = name + "."
	}
	return nil
}

func notLabel(s string) bool { return len(validation.IsDNS1123Label(s)) > 0 }
