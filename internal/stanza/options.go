// Package stanza is the grammar of podptr's stanza in a Corefile. The plugin reads its options
// with it, and the commands tell with it whether a stanza would start.
package stanza

import (
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/internal/membership"
)

const (
	// MaxWait is the highest value that parses. No query is held for longer than DefaultWait.
	MaxWait = 5 * time.Second
	// defaultTTL is the kubernetes plugin's, and the least that a default cache in front honours.
	defaultTTL = 5
	maxTTL     = 3600
	// defaultStartupTimeout covers the first list of a very large cluster. It must be finite,
	// or a missing permission would keep every replica out of the DNS Service.
	defaultStartupTimeout = 30 * time.Second
)

// DefaultForwarders are where cluster DNS and node caches run.
var DefaultForwarders = []string{"kube-system", "openshift-dns"}

// Options is a parsed stanza.
type Options struct {
	Ranges                  Ranges
	Domain                  string // empty if not given
	Wait                    time.Duration
	TTL                     uint32
	Addresses               AddressMode
	Aliases                 map[membership.AliasForm]Scope
	Namespaces              Scope // empty for all
	Exclude                 Scope
	Assume                  Scope
	Forwarders              []string
	Kubeconfig, KubeContext string // empty if not given
	StartupTimeout          time.Duration

	ttlGiven bool
	hidesAll bool // set by Beside
}

// Admits reports whether the stanza lets a Service have members.
func (o *Options) Admits(namespace, service string) bool {
	return !o.hidesAll && (o.Namespaces.Empty() || o.Namespaces.Has(namespace, service)) && !o.Exclude.Has(namespace, service)
}

// AddressMode says which members get A and AAAA records.
type AddressMode string

// The values of the addresses option.
const (
	AddressesPublished AddressMode = "published"
	AddressesAll       AddressMode = "all"
	AddressesNone      AddressMode = "none"
)

// Ranges is the addresses to serve. It keeps CIDRs whole: as reverse zones, a /17 would be 128.
type Ranges []netip.Prefix

// Serves reports whether addr is in one of the ranges. No ranges at all mean every address.
func (r Ranges) Serves(addr netip.Addr) bool {
	return len(r) == 0 || slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Contains(addr) })
}
