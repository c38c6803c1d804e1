package podptr

import (
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/stanza"
)

// privateRanges is where pod networks are found.
var privateRanges = stanza.Ranges{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("fc00::/7"),
}

// near reports whether addr is probably in the pod network: by ZONES if they name it, or else by other pods' addresses.
func (p *podPTR) near(addr netip.Addr) bool {
	if p.Ranges.Narrows(addr) {
		return slices.ContainsFunc(p.Ranges, func(r netip.Prefix) bool { return r.Bits() > 0 && r.Contains(addr) })
	}
	return p.view.NearPod(addr)
}

// private reports whether addr could be a pod's all the same, since the first pod of a new block is near no other.
func (p *podPTR) private(addr netip.Addr) bool {
	return !p.Ranges.Narrows(addr) && privateRanges.Contains(addr)
}
