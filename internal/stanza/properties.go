package stanza

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podptr/podptr/internal/membership"
)

// property is one kind of line in the stanza. Those that take a list may be repeated.
type property struct {
	name, syntax     string
	minArgs, maxArgs int
	set              func(o *Options, args []string) error
}

const unlimited = -1

var properties = []property{
	{"wait", fmt.Sprintf("DURATION, from 0 to %s, such as 1500ms", MaxWait), 1, 1, func(o *Options, args []string) (err error) {
		if o.Wait, err = parseDuration(args[0]); o.Wait > MaxWait {
			return errors.New("too long")
		}
		return err
	}},
	{"ttl", fmt.Sprintf("SECONDS, from 0 to %d", maxTTL), 1, 1, func(o *Options, args []string) error {
		ttl, err := strconv.ParseUint(args[0], 10, 32)
		if err != nil || ttl > maxTTL {
			return errors.New("not a whole number in range")
		}
		o.TTL, o.ttlGiven = uint32(ttl), true
		return nil
	}},
	{"addresses", "published|all|none", 1, 1, func(o *Options, args []string) error {
		o.Addresses = AddressMode(args[0])
		if !slices.Contains([]AddressMode{AddressesPublished, AddressesAll, AddressesNone}, o.Addresses) {
			return errors.New("unknown value")
		}
		return nil
	}},
	{"alias", "svc|namespace|service NAMESPACE[/SERVICE]...", 2, unlimited, func(o *Options, args []string) error {
		form := membership.AliasForm(args[0])
		if !slices.Contains(membership.AliasForms, form) {
			return errors.New("unknown form")
		}
		scope := o.Aliases[form]
		err := scope.add(args[1:])
		o.Aliases[form] = scope
		return err
	}},
	{"namespaces", "NAMESPACE...", 1, unlimited, func(o *Options, args []string) error {
		if i := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, "/") }); i >= 0 {
			return fmt.Errorf("%q names a Service", args[i])
		}
		return o.Namespaces.add(args)
	}},
	{"exclude", "NAMESPACE[/SERVICE]...", 1, unlimited, func(o *Options, args []string) error {
		return o.Exclude.add(args)
	}},
	{"assume", "NAMESPACE[/SERVICE]...", 1, unlimited, func(o *Options, args []string) error {
		return o.Assume.add(args)
	}},
	{"forwarders", "NAMESPACE...", 1, unlimited, func(o *Options, args []string) error {
		o.Forwarders = append(o.Forwarders, args...)
		return checkNames(args...)
	}},
	{"kubeconfig", "FILE [CONTEXT]", 1, 2, func(o *Options, args []string) error {
		o.Kubeconfig = args[0]
		if len(args) == 2 {
			o.KubeContext = args[1]
		}
		return nil
	}},
	{"startup_timeout", "DURATION, 0 or more, such as 30s", 1, 1, func(o *Options, args []string) (err error) {
		o.StartupTimeout, err = parseDuration(args[0])
		return err
	}},
}

// Known reports whether name is that of an option.
func Known(name string) bool {
	return slices.ContainsFunc(properties, func(p property) bool { return p.name == name })
}

// ListStart returns how many words of an option's line come before its list of items: 1 for
// "exclude a b", and 2 for "alias svc a b". It is 0 for an option that takes no list.
func ListStart(name string) int {
	for _, p := range properties {
		if p.name == name && p.maxArgs == unlimited {
			return p.minArgs // the name, and all required arguments but the first item
		}
	}
	return 0
}

func (p property) apply(o *Options, args []string) error {
	if len(args) < p.minArgs {
		return errors.New("missing argument")
	}
	if p.maxArgs != unlimited && len(args) > p.maxArgs {
		return fmt.Errorf("surplus argument %q", args[p.maxArgs])
	}
	return p.set(o, args)
}

// PropertyNames returns the first word of each kind of line that a stanza may have.
func PropertyNames() []string {
	names := make([]string, len(properties))
	for i, p := range properties {
		names[i] = p.name
	}
	return names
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

func checkNames(names ...string) error {
	if i := slices.IndexFunc(names, notLabel); i >= 0 {
		return fmt.Errorf("%q is not a name of up to 63 lower-case letters, digits and inner hyphens", names[i])
	}
	return nil
}
