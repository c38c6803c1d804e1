package hold

import (
	"net/netip"
	"slices"
)

// privateRanges is where pod networks are found.
var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("fc00::/7"),
}

// InPodNetwork reports whether addr is probably in the pod network: by ZONES if they name it, or else by other pods' addresses.
func (w *Waiter) InPodNetwork(addr netip.Addr) bool {
	return w.inPodNetwork(addr, w.View.InPodBlock(addr))
}

func (w *Waiter) inPodNetwork(addr netip.Addr, inPodBlock bool) bool {
	if w.namesPodNetwork(addr) {
		return slices.ContainsFunc(w.Ranges, func(r netip.Prefix) bool { return r.Bits() > 0 && r.Contains(addr) })
	}
	return inPodBlock
}

// private reports whether addr could be a pod's all the same, since the first pod of a new block shares it with no other.
func (w *Waiter) private(addr netip.Addr) bool {
	return !w.namesPodNetwork(addr) && slices.ContainsFunc(privateRanges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

// namesPodNetwork reports whether ZONES are narrower than addr's whole family.
func (w *Waiter) namesPodNetwork(addr netip.Addr) bool {
	return slices.ContainsFunc(w.Ranges, func(r netip.Prefix) bool { return r.Bits() > 0 && r.Addr().Is4() == addr.Is4() })
}
