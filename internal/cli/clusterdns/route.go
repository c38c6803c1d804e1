package clusterdns

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/stanza"
)

// RouteKind says how a pod's reverse query reaches podptr. Its values are in the commands' JSON.
type RouteKind string

// The routes.
const (
	RouteReplaced  RouteKind = "replaced"  // cluster DNS is the Deployment that install made
	RouteBuiltIn   RouteKind = "built-in"  // cluster DNS runs podptr's image, by Helm or by hand
	RouteForwarded RouteKind = "forwarded" // the server that the pod asks forwards the reverse zone to one with podptr
	RouteDirect    RouteKind = "direct"    // the pod's dnsConfig names a server with podptr
	RouteNone      RouteKind = "none"
	RouteUnknown   RouteKind = "unknown" // a server on the way could not be read
)

// A Client is a pod that asks about an address.
type Client struct {
	// Nameserver is as [Nameserver] returns it: empty for cluster DNS.
	Nameserver string
	// Addr is the address. With the zero Addr, that of a DNS pod stands in for it.
	Addr netip.Addr
}

// ClientOf returns a pod as one that asks about its own address.
func ClientOf(pod *corev1.Pod) Client {
	var client Client
	if addrs := OwnAddresses(pod); len(addrs) > 0 {
		client.Addr = addrs[0]
	}
	if !MeshCapturesDNS(pod) {
		client.Nameserver = Nameserver(&pod.Spec)
	}
	return client
}

// AnnotationDNSCapture keeps Istio's ambient mesh from taking the queries of a pod on which it is "false".
const AnnotationDNSCapture = "ambient.istio.io/dns-capture"

// MeshCapturesDNS reports whether Istio's ztunnel takes a pod's queries. It sends them to cluster DNS, whatever the pod's dnsConfig says.
func MeshCapturesDNS(pod *corev1.Pod) bool {
	return pod.Annotations["ambient.istio.io/redirection"] == "enabled" && pod.Annotations[AnnotationDNSCapture] != "false"
}

// A Route is the way of one pod's queries about one address.
type Route struct {
	Kind RouteKind
	// Asked is the server that the pod asks, or nil if that is unknown or outside the cluster.
	Asked *Server
	// Upstream is the Service to which Asked forwards the query, if it is seen to.
	Upstream *Server
	// Addr is the address, if there was one to go by.
	Addr netip.Addr
}

// Follow follows a client's query. The client should be among those of the snapshot's [Scope].
func (s *Snapshot) Follow(client Client) Route {
	r := Route{Kind: RouteNone, Asked: s.askedBy(client).Value(), Addr: cmp.Or(client.Addr, s.SomePodAddress())}
	upstream := s.ServerAt(r.upstreams()...)
	r.Upstream = upstream.Value()
	switch {
	case client.Nameserver == "" && s.HasNoDNSPods():
	case r.Asked == nil:
		r.Kind = RouteUnknown
	case r.Upstream.HasPodptr():
		r.Kind = RouteForwarded
	case r.Asked.HasPodptr() && r.Asked != s.ClusterDNS.Value():
		r.Kind = RouteDirect
	case r.Asked.HasPodptr() && r.Asked.Mode == Replacement:
		r.Kind = RouteReplaced
	case r.Asked.HasPodptr():
		r.Kind = RouteBuiltIn
	case upstream.Unknown(), r.Asked.WhyCorefileUnknown() != nil && !s.Standalone.Absent(), r.Asked.hidesWhatItRuns():
		r.Kind = RouteUnknown
	}
	return r
}

// hidesWhatItRuns reports whether s has replicas, and none shows whether it runs podptr.
func (s *Server) hidesWhatItRuns() bool {
	return len(s.Replicas) > 0 && !slices.ContainsFunc(s.Replicas, func(o *Observation) bool { _, known := o.RunsPodptr(); return known })
}

// upstreams returns where the Corefile of Asked forwards the query.
func (r Route) upstreams() []string {
	if f := r.Asked.Corefile(); f != nil && r.Addr.IsValid() {
		return f.ReverseMatch(r.Addr).Upstreams
	}
	return nil
}

func (s *Snapshot) askedBy(client Client) Part[*Server] {
	if client.Nameserver == "" {
		return s.ClusterDNS
	}
	return s.ServerAt(client.Nameserver)
}

// ServerAt returns the server that has one of addresses, which are written as for [Addresses].
// It is absent if none is that of a Service with pods.
func (s *Snapshot) ServerAt(addresses ...string) Part[*Server] {
	if i := slices.IndexFunc(s.servers, func(server *Server) bool { return server.Is(addresses...) }); i >= 0 {
		return presentPart(s.servers[i])
	}
	hasPods, listed := s.serviceAddrs.Get()
	if slices.ContainsFunc(Addresses(addresses...), func(addr netip.Addr) bool { return !listed || hasPods[addr] }) {
		return unknownPart[*Server](s.serviceAddrs.Why())
	}
	return absentPart[*Server](fmt.Errorf("no Service with pods is at %s", strings.Join(addresses, " or ")))
}

// IsNoService reports whether all Services were listed, and none has the address of a nameserver.
func (s *Snapshot) IsNoService(nameserver string) bool {
	services, listed := s.serviceAddrs.Get()
	return listed && !slices.ContainsFunc(Addresses(nameserver), func(addr netip.Addr) bool { _, found := services[addr]; return found })
}

// readRoute adds the servers that get a client's query to the snapshot.
func (l *loader) readRoute(ctx context.Context, client Client) {
	l.readServerAt(ctx, client.Nameserver)
	l.readServerAt(ctx, l.Follow(client).upstreams()...)
}

func (l *loader) readServerAt(ctx context.Context, addresses ...string) {
	if !l.ServerAt(addresses...).Unknown() {
		return
	}
	addrs, services := Addresses(addresses...), l.services().Value()
	if i := slices.IndexFunc(services, func(svc corev1.Service) bool { return len(svc.Spec.Selector) > 0 && hasAddress(&svc, addrs) }); i >= 0 {
		l.readServer(ctx, presentPart(&services[i]))
	}
}

// PodptrServer returns the server on the route that has podptr, or nil.
func (r Route) PodptrServer() *Server {
	switch r.Kind {
	case RouteNone, RouteUnknown:
		return nil
	case RouteForwarded:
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
