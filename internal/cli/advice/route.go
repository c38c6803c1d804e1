package advice

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/stanza"
)

// RouteKind says how a pod's reverse query reaches podptr. Its values are in the commands' JSON.
type RouteKind string

// The routes.
const (
	Replaced  RouteKind = "replaced"  // cluster DNS is the Deployment that install made
	BuiltIn   RouteKind = "built-in"  // cluster DNS runs podptr's image, by clusterdns.Helm or by hand
	Forwarded RouteKind = "forwarded" // the server that the pod asks forwards the reverse zone to one with podptr
	Direct    RouteKind = "direct"    // the pod's dnsConfig names a server with podptr
	None      RouteKind = "none"
	Unknown   RouteKind = "unknown" // the server that the pod asks could not be read
)

// A Route is the way of one pod's queries about one address. It is plain data.
type Route struct {
	Adviser
	Kind RouteKind
	// Asked is the server that the pod asks, or nil if that is unknown.
	Asked *clusterdns.Server
	// Upstream is the Service to which Asked forwards the query, if it does.
	Upstream *clusterdns.Server
	// Addr is the address, if there was one to go by.
	Addr netip.Addr
}

// Nameserver returns the server that a pod asks in place of cluster DNS, or "".
func Nameserver(pod *corev1.PodSpec) string {
	if pod.DNSPolicy == corev1.DNSNone && pod.DNSConfig != nil && len(pod.DNSConfig.Nameservers) > 0 {
		return pod.DNSConfig.Nameservers[0]
	}
	return ""
}

// Follow follows a query about addr from a pod that asks nameserver or, if that is empty, cluster DNS.
// The zero addr stands for a pod that does not exist yet.
func Follow(ctx context.Context, d *clusterdns.Describer, nameserver string, addr netip.Addr) Route {
	r := Route{Kind: None, Asked: d.Cluster, Addr: addr}
	if nameserver != "" {
		r.Asked = d.ServerAt(ctx, clusterdns.Addresses(nameserver))
	}
	if !addr.IsValid() {
		r.Addr = d.SomePodAddress()
	}
	if f := r.Asked.Corefile(); f != nil && r.Addr.IsValid() {
		r.Upstream = d.ServerAt(ctx, clusterdns.Addresses(f.ReverseRoute(r.Addr).Upstreams...))
	}
	switch {
	case r.Asked == nil:
		r.Kind = Unknown
	case r.Upstream.HasPodptr():
		r.Kind = Forwarded
	case r.Asked.HasPodptr() && r.Asked != d.Cluster:
		r.Kind = Direct
	case r.Asked.HasPodptr() && r.Asked.Installed():
		r.Kind = Replaced
	case r.Asked.HasPodptr():
		r.Kind = BuiltIn
	case len(r.Asked.Replicas) > 0 && !slices.ContainsFunc(r.Asked.Replicas, func(o *clusterdns.Observation) bool { _, known := o.RunsPodptr(); return known }):
		r.Kind = Unknown
	}
	if r.PodptrServer() == nil && d.Standalone != nil {
		_ = d.ListPods(ctx) // without it, the step that would connect the two goes by addr alone
	}
	r.Adviser = For(d)
	return r
}

// PodptrServer returns the server on the route that has podptr, or nil.
func (r Route) PodptrServer() *clusterdns.Server {
	switch r.Kind {
	case None, Unknown:
		return nil
	case Forwarded:
		return r.Upstream
	}
	return r.Asked
}

// Options returns those of the podptr on the route. The boolean is false if there is none, or they cannot be read.
func (r Route) Options() (stanza.Options, bool) {
	f := r.PodptrServer().Corefile()
	if f == nil {
		return stanza.Options{}, false
	}
	options, err := f.PodptrOptions(r.Addr) // a stanza that does not parse is not the one that runs
	return options, err == nil
}

// String says where podptr is on the route, as a sentence.
func (r Route) String() string {
	switch r.Kind {
	case Replaced, BuiltIn:
		return "Cluster DNS has podptr."
	case Forwarded:
		return "The pods' reverse zone is forwarded to podptr, at Service " + r.Upstream.String() + "."
	case Direct:
		return "The pods ask podptr directly, at Service " + r.Asked.String() + "."
	case Unknown:
		return "Whether the pods' queries reach podptr could not be read."
	}
	if r.Standalone != nil {
		return "podptr runs at Service " + r.Standalone.String() + ", but the pods' reverse queries do not reach it."
	}
	return "Cluster DNS does not have podptr."
}
