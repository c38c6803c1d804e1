package health

import (
	"cmp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// This file judges whether queries reach the standalone.

// A Trace is what was seen of the way to the standalone.
type Trace struct {
	Zones []clusterdns.Zone
	// NodesAskClusterDNS says that forwarding loops, or would. LoopErr is why that is unknown.
	NodesAskClusterDNS bool
	LoopErr            error
}

func (t Trace) arrives() bool {
	return slices.ContainsFunc(t.Zones, func(z clusterdns.Zone) bool { return z.Arrived > 0 })
}

// RouteToStandalone returns how queries reach it: by what names it, by an admission policy, or by the queries that have arrived.
func RouteToStandalone(snapshot *clusterdns.Snapshot, t Trace) clusterdns.RouteKind {
	pods, listed := snapshot.Pods.Get()
	switch forwarded := snapshot.ForwardedToStandalone(); {
	case !listed:
		return clusterdns.RouteUnknown
	case forwarded.Present() || t.arrives():
		return clusterdns.RouteForwarded
	case len(pods.Clients) > 0, snapshot.DNSConfigPolicies.Present(): // a policy without a tenant has nothing left to do
		return clusterdns.RouteDirect
	case forwarded.Unknown(), apierrors.IsForbidden(snapshot.DNSConfigPolicies.Why()):
		return clusterdns.RouteUnknown
	}
	return clusterdns.RouteNone
}

// StandaloneProblems returns what keeps queries from reaching the standalone.
func StandaloneProblems(a remedy.Advisor, t Trace) []remedy.Problem {
	route, standalone := RouteToStandalone(a.Snapshot, t), a.Standalone.Value()
	if route == clusterdns.RouteUnknown {
		fix := []remedy.Step{remedy.Say("Ask for the right to make that read. If no query reaches podptr yet, this step remains."), a.NameInDNSConfig("")}
		return []remedy.Problem{routeUnknown(cmp.Or(a.Pods.Why(), a.ForwardedToStandalone().WhyUnknown(), a.DNSConfigPolicies.Why()), fix...)}
	}
	problems := zoneProblems(a, t.Zones, route)
	if pods := a.Pods.Value().AskAnotherFirst; len(pods) > 0 && route != clusterdns.RouteForwarded {
		problems = append(problems, remedy.NewProblem("not-asked", []remedy.Step{a.NameInDNSConfig(pods[0].Namespace)},
			"%d pods, among them %s, have podptr in their dnsConfig, but ask another server first", len(pods), pods[0]))
	}
	if route == clusterdns.RouteNone && len(problems) == 0 {
		fix := []remedy.Step{a.NameInDNSConfig("")}
		if deploy.RefuseForward(a.Snapshot) == nil && t.LoopErr == nil && !t.NodesAskClusterDNS {
			fix = append(fix, remedy.ForwardExists)
		}
		problems = append(problems, remedy.NewProblem("no-route", fix, "no query reaches podptr: no pod names it in dnsConfig, and cluster DNS forwards no zone to it"))
	}
	if route == clusterdns.RouteForwarded {
		problems = append(problems, forwardingProblems(a, t)...)
	}
	if !t.arrives() {
		problems = append(problems, Blocked(a, standalone)...)
	}
	return problems
}

func routeUnknown(err error, fix ...remedy.Step) remedy.Problem {
	return remedy.NewProblem("route-unknown", fix, "cannot tell whether queries reach podptr: %v", err)
}

// zoneProblems compares what the Corefile of cluster DNS says about each zone with what was seen.
func zoneProblems(a remedy.Advisor, zones []clusterdns.Zone, route clusterdns.RouteKind) (problems []remedy.Problem) {
	standalone, unforwarded := a.Standalone.Value(), a.Unforwarded()
	var missing []string
	for _, z := range zones {
		zone := a.ZoneOf(z.Addr)
		toStandalone := standalone.Is(zone.Upstreams...)
		allArrived := z.Asked > 0 && z.Arrived >= z.Asked
		toAnotherPodptr := !toStandalone && !slices.Contains(unforwarded, z.Addr)
		toAnotherServer := zone.Plugin == "forward" && zone.Zone != "."
		switch {
		case allArrived, toAnotherPodptr:
		case toStandalone && z.Err != nil:
			problems = append(problems, routeUnknown(z.Err, remedy.Say("You need to be able to port-forward to the pods of cluster DNS.")))
		case toStandalone && z.Asked > 0:
			fix := remedy.Say("Cluster DNS loads a change within two minutes, if its Corefile has reload. If it has had that time, restart its pods.")
			problems = append(problems, remedy.NewProblem("no-route", []remedy.Step{fix},
				"the Corefile of cluster DNS forwards %s to podptr, but the query of only %d of its %d replicas arrived there", zone.Zone, z.Arrived, z.Asked))
		case toStandalone: // there is nobody to ask, or to count
		case toAnotherServer && (a.InPodptrsKey(zone.Origin) || route == clusterdns.RouteNone):
			problems = append(problems, remedy.NewProblem("zone-elsewhere", redirect(a, zone),
				"cluster DNS forwards %s, which has pods' addresses, to %s, and podptr is at %s", zone.Zone, strings.Join(zone.Upstreams, " "), standalone.Address()))
		default:
			missing = append(missing, clusterdns.RangeOf(z.Addr).String())
		}
	}
	if route == clusterdns.RouteForwarded && len(missing) > 0 {
		fix := []remedy.Step{remedy.Say("Add that range to the zones that cluster DNS forwards to " + standalone.Address() + ".")}
		if deploy.RefuseForward(a.Snapshot) == nil {
			fix = a.Forward()
		}
		problems = append(problems, remedy.NewProblem("range-missing", fix, "cluster DNS forwards a zone to podptr, but not that of the pods in %s", strings.Join(slices.Compact(missing), " and ")))
	}
	return problems
}

// redirect is for a zone that goes to another server than podptr. Only podptr's own key is known to be meant for it.
func redirect(a remedy.Advisor, zone corefile.Match) []remedy.Step {
	if a.InPodptrsKey(zone.Origin) && deploy.RefuseForward(a.Snapshot) == nil {
		return a.Forward()
	}
	return []remedy.Step{a.NameInDNSConfig(""), remedy.Say("Or, if that was podptr's earlier address, put " + a.Standalone.Value().Address() + " in its place.")}
}

// forwardingProblems is for a standalone to which cluster DNS forwards.
func forwardingProblems(a remedy.Advisor, t Trace) (problems []remedy.Problem) {
	if a.Standalone.Value().Mode == clusterdns.DirectOnly {
		fix := a.AllowForwarding()
		for _, step := range a.TakeZonesBack() {
			fix = append(fix, step.Or())
		}
		return []remedy.Problem{remedy.NewProblem("loop", fix, "cluster DNS forwards a zone to a direct-only standalone, which sends those queries back")}
	}
	if t.NodesAskClusterDNS {
		fix := remedy.Say(`Have the standalone ask resolvers outside the cluster, as "Forwarding loops" in docs/install.md says.`)
		problems = append(problems, remedy.NewProblem("loop", []remedy.Step{fix}, "the nodes' resolver leads to cluster DNS, so a forwarded lookup of an address without a name goes round in a loop"))
	}
	standalone, cluster := a.Standalone.Value(), a.ClusterDNS.Value()
	if f := standalone.Corefile(); f != nil && !f.ListsForwarder(cluster.Service.Namespace) {
		problems = append(problems, remedy.NewProblem("forwarder-not-listed", a.AddForwarder(standalone, cluster), "%s", notListed(cluster)))
	}
	return problems
}

func notListed(forwarder *clusterdns.Server) string {
	return `podptr's option "forwarders" lacks ` + forwarder.Service.Namespace + ", so it does not know that the pods there ask for others"
}

// StandIn returns a problem while an emergency stand-in has a standalone's address.
func StandIn(a remedy.Advisor) []remedy.Problem {
	problems := a.Explain(deploy.RefuseBesideStandIn(a.Snapshot))
	for i := range problems {
		problems[i].Code = "stand-in"
	}
	return problems
}
