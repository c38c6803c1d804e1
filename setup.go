package podptr

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podptr/podptr/internal/membership"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"

	"k8s.io/apimachinery/pkg/util/validation"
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

func parse(c *caddy.Controller) (options, error) {
	o := options{
		wait: defaultWait, ttl: defaultTTL, addresses: addressesPublished, startupTimeout: defaultStartupTimeout,
		namespaces: scope{}, exclude: scope{}, assume: scope{}, aliases: map[membership.AliasForm]scope{},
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
			return o, c.Errf("unknown property %q: want one of %s", name, propertyNames())
		}
		prop, args := properties[i], lineArgs(c)
		err := prop.apply(&o, args)
		if err == nil && seen[name] && prop.maxArgs != unlimited {
			err = errors.New("given twice")
		}
		if err != nil {
			return o, c.Errf("%q: %v; want %s %s", strings.Join(append([]string{name}, args...), " "), err, name, prop.syntax)
		}
		seen[name] = true
	}
	if c.Next() {
		if c.Val() == pluginName {
			return o, fmt.Errorf("%s:%d - %w", c.File(), c.Line(), plugin.ErrOnce)
		}
		return o, c.Errf("unexpected %q: properties go between braces, with the opening one on the %s line", c.Val(), pluginName)
	}
	if o.forwarders == nil {
		o.forwarders = defaultForwarders
	}
	return o, nil
}

// lineArgs is RemainingArgs, but leaves the closing brace of "podptr { ttl 1 }" to NextBlock.
func lineArgs(c *caddy.Controller) []string {
	var args []string
	for ahead := c.Dispenser; ahead.NextArg() && ahead.Val() != "}"; c.NextArg() {
		args = append(args, ahead.Val())
	}
	return args
}

// addZone reads a zone itself, because CoreDNS's helper takes a bad CIDR for a name or drops it.
func (o *options) addZone(arg string) error {
	if strings.Contains(arg, "/") {
		prefix, err := netip.ParsePrefix(arg)
		if err != nil || prefix.Addr().Is4In6() {
			return errors.New("want a CIDR such as 10.244.0.0/16 or fd00::/48")
		}
		o.ranges = append(o.ranges, prefix.Masked())
		return nil
	}
	name := strings.ToLower(strings.TrimSuffix(arg, "."))
	if prefix, ok := parseReverseZone(name + "."); ok {
		o.ranges = append(o.ranges, prefix)
		return nil
	}
	_, notAddr := netip.ParseAddr(name)
	switch {
	case arg == "." || name == "arpa":
		o.ranges = append(o.ranges, netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0"))
	case strings.HasSuffix(name, "in-addr.arpa") || strings.HasSuffix(name, "ip6.arpa"):
		return errors.New("want a reverse zone such as 244.10.in-addr.arpa or d.f.ip6.arpa, or a CIDR")
	case notAddr == nil || strings.Trim(name, "0123456789.") == "":
		return errors.New("want a CIDR with its length, such as 10.244.0.0/16")
	case slices.ContainsFunc(strings.Split(name, "."), notLabel):
		return errors.New("want a CIDR, a reverse zone or a cluster domain such as cluster.local")
	case o.domain != "" && o.domain != name+".":
		return fmt.Errorf("want one forward zone, the cluster domain, and %q is already given (properties go between braces)", o.domain)
	default:
		o.domain = name + "."
	}
	return nil
}

func notLabel(s string) bool { return len(validation.IsDNS1123Label(s)) > 0 }

// property is one kind of line in the stanza. Those that take a list may be repeated.
type property struct {
	name, syntax     string
	minArgs, maxArgs int
	set              func(o *options, args []string) error
}

const unlimited = -1

var properties = []property{
	{"wait", fmt.Sprintf("DURATION, from 0 to %s, such as 1500ms", maxWait), 1, 1, func(o *options, args []string) (err error) {
		if o.wait, err = parseDuration(args[0]); o.wait > maxWait {
			return errors.New("too long")
		}
		return err
	}},
	{"ttl", fmt.Sprintf("SECONDS, from 0 to %d", maxTTL), 1, 1, func(o *options, args []string) error {
		ttl, err := strconv.ParseUint(args[0], 10, 32)
		if err != nil || ttl > maxTTL {
			return errors.New("not a whole number in range")
		}
		o.ttl = uint32(ttl)
		return nil
	}},
	{"addresses", "published|all|none", 1, 1, func(o *options, args []string) error {
		o.addresses = addressMode(args[0])
		if !slices.Contains([]addressMode{addressesPublished, addressesAll, addressesNone}, o.addresses) {
			return errors.New("unknown value")
		}
		return nil
	}},
	{"alias", "svc|namespace|service NAMESPACE[/SERVICE]...", 2, unlimited, func(o *options, args []string) error {
		form := membership.AliasForm(args[0])
		if !slices.Contains(membership.AliasForms, form) {
			return errors.New("unknown form")
		}
		if o.aliases[form] == nil {
			o.aliases[form] = scope{}
		}
		return addToScope(o.aliases[form], args[1:])
	}},
	{"namespaces", "NAMESPACE...", 1, unlimited, func(o *options, args []string) error {
		if err := checkNames(args...); err != nil {
			return err
		}
		return addToScope(o.namespaces, args)
	}},
	{"exclude", "NAMESPACE[/SERVICE]...", 1, unlimited, func(o *options, args []string) error {
		return addToScope(o.exclude, args)
	}},
	{"assume", "NAMESPACE[/SERVICE]...", 1, unlimited, func(o *options, args []string) error {
		return addToScope(o.assume, args)
	}},
	{"forwarders", "NAMESPACE...", 1, unlimited, func(o *options, args []string) error {
		o.forwarders = append(o.forwarders, args...)
		return checkNames(args...)
	}},
	{"kubeconfig", "FILE [CONTEXT]", 1, 2, func(o *options, args []string) (err error) {
		overrides := &clientcmd.ConfigOverrides{}
		if len(args) == 2 {
			overrides.CurrentContext = args[1]
		}
		rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: args[0]}
		o.api, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
		return err
	}},
	{"startup_timeout", "DURATION, 0 or more, such as 30s", 1, 1, func(o *options, args []string) (err error) {
		o.startupTimeout, err = parseDuration(args[0])
		return err
	}},
}

func (p property) apply(o *options, args []string) error {
	if len(args) < p.minArgs {
		return errors.New("missing argument")
	}
	if p.maxArgs != unlimited && len(args) > p.maxArgs {
		return fmt.Errorf("surplus argument %q", args[p.maxArgs])
	}
	return p.set(o, args)
}

func propertyNames() string {
	names := make([]string, len(properties))
	for i, p := range properties {
		names[i] = p.name
	}
	return strings.Join(names, ", ")
}

func parseDuration(arg string) (time.Duration, error) {
	d, err := time.ParseDuration(arg)
	if err != nil {
		return 0, errors.New("not a number with a unit")
	}
	if d < 0 {
		return 0, errors.New("negative")
	}
	return d, nil
}

func addToScope(s scope, args []string) error {
	for _, arg := range args {
		if err := checkNames(strings.SplitN(arg, "/", 2)...); err != nil {
			return err
		}
		namespace, service, _ := strings.Cut(arg, "/")
		s[scopeEntry{namespace, service}] = struct{}{}
	}
	return nil
}

func checkNames(names ...string) error {
	if i := slices.IndexFunc(names, notLabel); i >= 0 {
		return fmt.Errorf("%q is not a name of up to 63 lower-case letters, digits and inner hyphens", names[i])
	}
	return nil
}
