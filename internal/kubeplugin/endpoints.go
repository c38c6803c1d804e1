package kubeplugin

import (
	"context"
	"iter"
	"net/netip"
	"slices"
	"strings"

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
	*object.EndpointAddress
	slice *object.Endpoints
}

func endpointsIn(endpointSlices []*object.Endpoints) iter.Seq[endpoint] {
	return func(yield func(endpoint) bool) {
		for _, slice := range endpointSlices {
			for _, subset := range slice.Subsets {
				for i := range subset.Addresses {
					if !yield(endpoint{&subset.Addresses[i], slice}) {
						return
					}
				}
			}
		}
	}
}

// endpointsAt appends those with an address to found.
func (k Plugin) endpointsAt(found []endpoint, addr netip.Addr) []endpoint {
	if !k.Present() {
		return found
	}
	text := addr.String()
	for e := range endpointsIn(k.APIConn.EpIndexReverse(text)) {
		if e.IP == text {
			found = append(found, e)
		}
	}
	return found
}

// Endpoint is an address that the plugin has for a name.
type Endpoint struct {
	Addr     netip.Addr
	HandMade bool // it is no pod's
}

// EndpointsOf returns what the plugin has for a member's name.
func (k Plugin) EndpointsOf(m podindex.Member) (found []Endpoint) {
	if !k.Present() {
		return nil
	}
	hostname, service, _ := strings.Cut(m.Name, ".")
	for e := range endpointsIn(k.APIConn.EpIndex(service)) {
		if e.Hostname != hostname {
			continue
		}
		if addr, err := netip.ParseAddr(e.IP); err == nil {
			found = append(found, Endpoint{Addr: addr, HandMade: e.TargetRefName == ""})
		}
	}
	return found
}

// HasHandMadeEndpoint reports whether somebody has written an endpoint for addr that is no pod's,
// such as for a database outside the cluster.
func (k Plugin) HasHandMadeEndpoint(addr netip.Addr) bool {
	return slices.ContainsFunc(k.endpointsAt(nil, addr), func(e endpoint) bool { return e.TargetRefName == "" })
}

// Contradicts reports whether the plugin has addr only for other pods than c, or c's name only with other addresses.
func (k Plugin) Contradicts(c podindex.Claimant, addr netip.Addr) bool {
	atAddress := k.endpointsAt(nil, addr)
	mayBeClaimant := func(e endpoint) bool {
		return e.TargetRefName == "" || e.slice.Namespace == c.Service.Namespace && e.TargetRefName == c.Pod
	}
	if len(atAddress) > 0 && !slices.ContainsFunc(atAddress, mayBeClaimant) {
		return true
	}
	ofName := slices.DeleteFunc(k.EndpointsOf(c.Member), func(e Endpoint) bool { return e.Addr.Is4() != addr.Is4() })
	return len(ofName) > 0 && !slices.ContainsFunc(ofName, func(e Endpoint) bool { return e.Addr == addr })
}

// PointerNames returns the names with which the plugin would answer r, a PTR query for a pod's address.
func (k Plugin) PointerNames(ctx context.Context, r *dns.Msg, addr netip.Addr) []string {
	if !k.ServesReverse(addr) {
		return nil
	}
	// Asking the plugin adds a fifth to the cost of a query, so the usual cases are read from its index.
	endpoints := k.endpointsAt(make([]endpoint, 0, 4), addr)
	names := make([]string, len(endpoints))
	for i, e := range endpoints {
		switch {
		case len(k.Namespaces) > 0, e.Hostname == "" && (k.podNames || !addr.Is4()):
			return k.askForPointerNames(ctx, r)
		case e.Hostname == "":
			names[i] = strings.ReplaceAll(e.IP, ".", "-") + "." + e.slice.Index + k.suffix
		default:
			names[i] = e.Hostname + "." + e.slice.Index + k.suffix
		}
	}
	return names
}

func (k Plugin) askForPointerNames(ctx context.Context, r *dns.Msg) []string {
	var names []string
	services, _ := k.Reverse(ctx, request.Request{Req: r}, false, plugin.Options{}) // the error says that there are none
	for _, s := range services {
		names = append(names, dns.Fqdn(s.Host))
	}
	return names
}
