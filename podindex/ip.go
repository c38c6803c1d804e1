package podindex

import (
	"iter"
	"net/netip"
)

// ip is an address in a third less space than netip.Addr, and with no pointer for the garbage
// collector to follow. IPv4 is held in its IPv6-mapped form. The zero value is "none".
type ip [16]byte

func ipOf(addr netip.Addr) ip { return addr.As16() }

func (a ip) addr() netip.Addr { return netip.AddrFrom16(a).Unmap() }

// block returns the /16 or /48 around a. CNIs hand out a cluster's addresses from few such blocks,
// and node.spec.podCIDRs, which would be exact, is absent or wrong under many of them.
func (a ip) block() ip {
	if a.addr().Is4() {
		clear(a[14:])
	} else {
		clear(a[6:])
	}
	return a
}

// ipPair holds the one address per family that Kubernetes allows a pod, node or Service.
type ipPair [2]ip

// Indexes into an ipPair.
const (
	v4 = iota
	v6
)

func familyOf(addr netip.Addr) int {
	if addr.Unmap().Is4() {
		return v4
	}
	return v6
}

// add keeps s if it is a usable address and the first of its family.
func (p *ipPair) add(s string) {
	addr, err := netip.ParseAddr(s)
	if addr = addr.Unmap(); err != nil || addr.IsUnspecified() || addr.Zone() != "" {
		return
	}
	if family := familyOf(addr); p[family] == (ip{}) {
		p[family] = ipOf(addr)
	}
}

func (p ipPair) all() iter.Seq[ip] {
	return func(yield func(ip) bool) {
		for _, a := range p {
			if a != (ip{}) && !yield(a) {
				return
			}
		}
	}
}
