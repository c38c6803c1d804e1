package kubeplugin

import (
	"context"
	"iter"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/podindex"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/kubernetes/object"
	"github.com/coredns/coredns/request"

	"github.com/miekg/dns"
)

// This file asks the kubernetes plugin what it knows from EndpointSlices. A reply of the chain
// would not do, since it does not say which plugin made it.

// endpoint is a ready address of an EndpointSlice.
type endpoint struct {
	object.EndpointAddress
	namespace string
}

func endpointsIn(endpointSlices []*object.Endpoints) iter.Seq[endpoint] {
	return func(yield func(endpoint) bool) {
		for _, slice := range endpointSlices {
			for _, subset := range slice.Subsets {
				for _, a := range subset.Addresses {
					if !yield(endpoint{a, slice.Namespace}) {
						return
					}
				}
			}
		}
	}
}

func (k Plugin) endpointsAt(addr netip.Addr) (found []endpoint) {
	if !k.Present() {
		return nil
	}
	text := addr.String()
	for e := range endpointsIn(k.APIConn.EpIndexReverse(text)) {
		if e.IP == text {
			found = append(found, e)
		}
	}
	return found
}

// AddressesOf returns the addresses that the plugin has for a member's name.
func (k Plugin) AddressesOf(m podindex.Member) (addrs []netip.Addr) {
	if !k.Present() {
		return nil
	}
	service := object.EndpointsKey(m.Service, m.Namespace)
	hostname := m.Name[:len(m.Name)-len(service)-1]
	for e := range endpointsIn(k.APIConn.EpIndex(service)) {
		if e.Hostname != hostname {
			continue
		}
		if addr, err := netip.ParseAddr(e.IP); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// HasHandMadeEndpoint reports whether somebody has written an endpoint for addr that is no pod's,
// such as for a database outside the cluster.
func (k Plugin) HasHandMadeEndpoint(addr netip.Addr) bool {
	return slices.ContainsFunc(k.endpointsAt(addr), func(e endpoint) bool { return e.TargetRefName == "" })
}

// Contradicts reports whether the plugin has addr only for other pods than h, or h's name only with other addresses.
func (k Plugin) Contradicts(h podindex.Holder, addr netip.Addr) bool {
	atAddress := k.endpointsAt(addr)
	mayBeHolder := func(e endpoint) bool {
		return e.TargetRefName == "" || e.namespace == h.Namespace && e.TargetRefName == h.Pod
	}
	if len(atAddress) > 0 && !slices.ContainsFunc(atAddress, mayBeHolder) {
		return true
	}
	ofName := slices.DeleteFunc(k.AddressesOf(h.Member), func(a netip.Addr) bool { return a.Is4() != addr.Is4() })
	return len(ofName) > 0 && !slices.Contains(ofName, addr)
}

// PointerNames returns the names with which the plugin would answer a PTR query.
func (k Plugin) PointerNames(ctx context.Context, r *dns.Msg) (names []string) {
	state := request.Request{Req: r}
	if !k.Present() || plugin.Zones(k.Zones).Matches(state.Name()) == "" {
		return nil
	}
	services, _ := k.Reverse(ctx, state, false, plugin.Options{}) // the error says that there are none
	for _, s := range services {
		names = append(names, dns.Fqdn(s.Host))
	}
	return names
}
