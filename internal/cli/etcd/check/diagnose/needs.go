package diagnose

import (
	"net"
	"net/netip"
	"slices"
)

// This file says what an etcd needs of DNS. One that needs nothing gets no advice about it.

// asksForPTRs reports whether etcd is known to look up the addresses of its peers.
func asksForPTRs(e etcd) bool { return e.ChecksAddresses() && e.WithoutPTRs() == nil }

// needsPTR reports whether a connection from m depends on a reverse lookup. With an unread certificate, it may if m is dialled by name.
func needsPTR(e etcd, m *member) bool {
	switch {
	case !asksForPTRs(e) || m.WhyNotMember != "" && alone(e.Facts) && e.state == Works:
		return false
	case m.Dialling == nil:
		return !m.Pod.Spec.HostNetwork && dialledByName(m)
	}
	return lacksAddress(m) || slices.ContainsFunc(m.Addrs, func(addr netip.Addr) bool { return !m.Dialling.Covers(addr.String()) })
}

// dialledByName reports whether peers look m up. If its URLs are unknown, they may if it has a name.
func dialledByName(m *member) bool {
	if len(m.Dialled) == 0 {
		return m.WhyNotMember == ""
	}
	return slices.ContainsFunc(m.Dialled, func(host string) bool { return net.ParseIP(host) == nil })
}

func needsDNS(e etcd) bool {
	return e.Any(func(m *member) bool { return needsPTR(e, m) || dialledByName(m) })
}
