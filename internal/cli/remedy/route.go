package remedy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/stanza"
)

// RouteKind says how a pod's reverse query reaches podptr. Its values are in the commands' JSON.
type RouteKind string

// The routes.
const (
	Replaced  RouteKind = "replaced"  // cluster DNS is the Deployment that install made
	BuiltIn   RouteKind = "built-in"  // cluster DNS runs podptr's image, by Helm or by hand
	Forwarded RouteKind = "forwarded" // the server that the pod asks forwards the reverse zone to one with podptr
	Direct    RouteKind = "direct"    // the pod's dnsConfig names a server with podptr
	None      RouteKind = "none"
	Unknown   RouteKind = "unknown" // the server that the pod asks could not be read
)

// A Route is the way of one pod's queries about one address.
type Route struct {
	Judge
	Kind RouteKind
	// Asked is the server that the pod asks, or nil if that is unknown.
	Asked *clusterdns.Server
	// Upstream is the Service to which Asked forwards the query, if it does.
	Upstream *clusterdns.Server
	// Addr is the address, if there was one to go by.
	Addr netip.Addr
}

// Follow follows a query about addr from a pod that asks nameserver or, if that is empty, cluster DNS.
// It knows the servers that [clusterdns.Describer.ReadRoute] has read.
func (d Judge) Follow(nameserver string, addr netip.Addr) Route {
	r := Route{Judge: d, Kind: None, Asked: d.ServerAsked(nameserver), Addr: addr}
	if f := r.Asked.Corefile(); f != nil && addr.IsValid() {
		r.Upstream = d.ServerAt(f.ReverseRoute(addr).Upstreams...)
	}
	switch {
	case nameserver == "" && d.hasNoClusterDNS():
	case r.Asked == nil:
		r.Kind = Unknown
	case r.Upstream.HasPodptr():
		r.Kind = Forwarded
	case r.Asked.HasPodptr() && r.Asked != d.Cluster:
		r.Kind = Direct
	case r.Asked.HasPodptr() && r.Asked.MadeByInstall():
		r.Kind = Replaced
	case r.Asked.HasPodptr():
		r.Kind = BuiltIn
	case len(r.Asked.Replicas) > 0 && !slices.ContainsFunc(r.Asked.Replicas, func(o *clusterdns.Observation) bool { _, known := o.RunsPodptr(); return known }):
		r.Kind = Unknown
	}
	return r
}

// UnknownRoute is that of a pod whose DNS was not read.
func UnknownRoute(c kube.CommandLine) Route {
	return Route{Judge: Judge{&clusterdns.DNS{CommandLine: c, ClusterErr: errors.New("cluster DNS was not read")}}, Kind: Unknown}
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

// Reach says how the queries of a namespace's pods, on a route without podptr, come to reach one.
func (r Route) Reach(namespace string) []Step {
	switch {
	case r.Standalone != nil:
		return []Step{r.NameInDNSConfig(namespace)}
	case r.Cluster == nil && !r.hasNoClusterDNS():
		return []Step{r.askStatus()}
	case r.Asked != r.Cluster:
		return append([]Step{Say("The pods ask a server of their own choice, which a podptr in cluster DNS would not change.")}, r.beside()...)
	}
	return r.WayIn()
}

// SetOption says how to give the podptr on the route an option, and first how to get one if there is none.
func (r Route) SetOption(namespace string, words ...string) []Step {
	edits := corefile.Edits{Set: []corefile.Option{corefile.NewOption(words...)}}
	if s := r.PodptrServer(); s != nil {
		return r.Change(s, edits)
	}
	if r.Kind == Unknown {
		return []Step{Say(fmt.Sprintf("Have whoever runs podptr give it the option %q.", edits.Set[0]))}
	}
	steps := r.Reach(namespace)
	switch {
	case r.Standalone != nil:
		return append(r.Change(r.Standalone, edits), steps...)
	case steps[len(steps)-1].Is(InstallStandalone):
		return append(steps, configureStep(r.PluginCommand("configure -n "+clusterdns.StandaloneName+configureFlags(edits))))
	case steps[len(steps)-1].Is(Install):
		return append(steps, configureStep(r.Command(r.Cluster, "configure"+configureFlags(edits))))
	}
	return append(steps, Say(fmt.Sprintf("Then give podptr the option %q.", edits.Set[0])))
}

// CanEditCorefile reports whether a change to the Corefile of the server that the pod asks would last.
func (r Route) CanEditCorefile() bool {
	return r.Asked == nil || r.Asked.Manager().Kind != clusterdns.Platform
}

// Problems returns the reasons why the podptr on the route does not name a member of a Service at the
// route's address, or not in time. They share one fix, which mends them all.
func (r Route) Problems(namespace, service string) (problems []Problem) {
	o, known := r.Options()
	if !known {
		return nil
	}
	s := r.PodptrServer()
	f, edits := s.Corefile().File, corefile.Edits{}
	add := func(list *[]corefile.Option, option corefile.Option, format string, args ...any) {
		*list, problems = append(*list, option), append(problems, problem("", nil, format, args...))
	}
	if items := o.Exclude.Matching(namespace, service); len(items) > 0 {
		add(&edits.Unset, corefile.NewOption(append([]string{"exclude"}, items...)...), `podptr's option "exclude" leaves out Service %s/%s`, namespace, service)
	}
	if o.Exclude = (stanza.Scope{}); !o.Admits(namespace, service) {
		add(&edits.Set, corefile.NewOption("namespaces", namespace), `podptr's option "namespaces" leaves out namespace %s`, namespace)
	}
	if err := f.CheckDomain(); err != nil && o.Domain != f.Domain() { // Change mends that by itself
		problems = append(problems, problem("", nil, "%v", err))
	}
	if r.Addr.IsValid() && !o.Ranges.Serves(r.Addr) {
		add(&edits.Set, f.WithZones(clusterdns.RangeOf(r.Addr).String()), "podptr's ZONES leave out %s", r.Addr)
	}
	if o.Wait == 0 {
		add(&edits.Unset, corefile.NewOption("wait"), `podptr's option "wait 0" holds no query`)
	}
	if r.Kind == Forwarded && !listsAsForwarder(f, r.Asked) {
		add(&edits.Set, forwarderEdit(f, r.Asked).Set[0], "%s", notListed(r.Asked))
	}
	for i := range problems {
		problems[i].Fix = r.Change(s, edits)
	}
	return problems
}

// Announcements says, as a sentence, whether the pod network announces addresses. network is its name if it does.
func Announcements(network string) string {
	if network == "" {
		return "The pod network does not announce addresses, so podptr waits for the kubelet to report them."
	}
	return "The pod network (" + network + ") announces addresses, so podptr need not wait for the kubelet."
}
