package podptr

import (
	"net/netip"
	"slices"
	"time"

	"github.com/podptr/podptr/internal/membership"

	"k8s.io/client-go/rest"
)

// options is a parsed stanza.
type options struct {
	ranges         ranges
	domain         string // empty if not given
	wait           time.Duration
	ttl            uint32
	addresses      addressMode
	aliases        map[membership.AliasForm]scope
	namespaces     scope // empty for all
	exclude        scope
	assume         scope
	forwarders     []string
	api            *rest.Config // nil if not given
	startupTimeout time.Duration
}

// admits reports whether the stanza lets a Service have members.
func (o *options) admits(namespace, service string) bool {
	return (len(o.namespaces) == 0 || o.namespaces.has(namespace, service)) && !o.exclude.has(namespace, service)
}

// addressMode says which members get A and AAAA records.
type addressMode string

const (
	addressesPublished addressMode = "published"
	addressesAll       addressMode = "all"
	addressesNone      addressMode = "none"
)

// scope is a set of Services.
type scope map[scopeEntry]struct{}

// scopeEntry is one Service or, if service is empty, a whole namespace.
type scopeEntry struct{ namespace, service string }

func (s scope) has(namespace, service string) bool {
	if len(s) == 0 {
		return false
	}
	_, whole := s[scopeEntry{namespace, ""}]
	_, one := s[scopeEntry{namespace, service}]
	return whole || one
}

// ranges is the addresses to serve. It keeps CIDRs whole: as reverse zones, a /17 would be 128.
type ranges []netip.Prefix

func (r ranges) contains(addr netip.Addr) bool {
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func (r ranges) serves(addr netip.Addr) bool { return len(r) == 0 || r.contains(addr) }

// narrows reports whether the operator has named the pod network in addr's family.
func (r ranges) narrows(addr netip.Addr) bool {
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Bits() > 0 && p.Addr().Is4() == addr.Is4() })
}
