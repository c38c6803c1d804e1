package diagnose

import (
	"cmp"
	"fmt"
	dnshealth "github.com/podptr/podptr/internal/cli/health"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/remedy"
)

func wrongPTR(e etcd, m *member, o lookup) []fault {
	f := fault{code: codeNoPTR,
		evidence: lines{fmt.Sprintf("%s (%s): %s from %s", m.Pod.Name, o.Addr, cmp.Or(strings.Join(o.PTRs, ", "), emptyReply(o.PTRRcode)), evidence.ServerNames(o.Servers))}}
	switch {
	case !needsPTR(e, m):
		return nil
	case !slices.Contains(o.PTRs, e.Name(m)):
		if len(o.PTRs) > 0 {
			f.code = codeForeignPTR
		}
		if o.Refused {
			f.proof = proofFor(e, m)
		}
		cause, fix := whyNoPTR(e, m, o)
		f.reasons, f.fix = lines{f.code.because(cause)}, fix
		f = discountCache(e, m, o, f)
	case o.MemberNameAtBothEnds || e.Route.PodptrServer() != nil: // as podptr has it, unless the operator's hosts say otherwise
		return nil
	case slices.ContainsFunc(o.PTRs, func(ptr string) bool { return !e.IsMemberName(m, ptr) }):
		f.code, f.fix = codeMultiplePTRs, append(steps{say("podptr puts the member's own name first and last.")}, getPodptr(e)...)
	default:
		return nil
	}
	return []fault{f}
}

// emptyReply describes a reply that has no records.
func emptyReply(rcode int) string {
	switch rcode {
	case dns.RcodeSuccess:
		return "an empty answer"
	case evidence.NoReply:
		return "no reply"
	}
	return cmp.Or(dns.RcodeToString[rcode], "an unknown error")
}

func whyNoPTR(e etcd, m *member, o lookup) (cause string, fix steps) {
	s := o.Servers[0]
	if slices.ContainsFunc(e.PeersOf(m, e.Members)[0].Pod.Spec.HostAliases, func(a corev1.HostAlias) bool { return a.IP == o.Addr.String() }) {
		return "hostAliases name it, so DNS is not asked", steps{say("Remove the members' addresses from hostAliases, or add their full names there.")}
	}
	var route corefile.Match
	if s.Corefile != nil {
		if route = s.Corefile.ReverseMatch(o.Addr); !route.KnowsPods() {
			return whyMisrouted(e, s, route, o)
		}
	}
	switch {
	case hiddenUntilReady(e, m) && !s.Podptr:
		return "the pod is not ready, and the Service publishes only those that are", publishFix(e)
	case s.Corefile == nil:
		return "the Corefile is unknown, but the usual cause is that it does not serve the pods' reverse zone", steps{
			remedy.AddReverseZones.Step(where(e)).With("kubernetes " + e.Domain + " in-addr.arpa ip6.arpa {\n    fallthrough in-addr.arpa ip6.arpa\n}").
				Note("Keep any other options that it has, and see that its server block has the reverse zones too."),
		}
	}
	return "the query reaches " + route.Plugin + ", yet the record is missing", missingRecordFix(e, m, o, route, o.PTRRcode)
}

// whyMisrouted explains a PTR query that gets to neither podptr nor the kubernetes plugin.
func whyMisrouted(e etcd, s *evidence.Resolver, route corefile.Match, o lookup) (cause string, fix steps) {
	directive, lacksZones := s.Corefile.KubernetesWithReverseZones(o.Addr)
	addZones := remedy.AddReverseZones.Step(where(e)).With(directive)
	upstreams := strings.Join(route.Upstreams, " ")
	switch {
	case route.Plugin == "template" || route.Plugin == "hosts":
		return swallowed(e, route)
	case e.Route.Upstream != nil:
		return whyNoPTRUpstream(e, route)
	case route.Main:
		return "the Corefile does not serve the pods' reverse zone", inCorefile(e, addZones)
	case route.Zone == "" || route.Zone == ".":
		fix = steps{say("Add in-addr.arpa and ip6.arpa to the zones of the server block that has the kubernetes plugin, " + where(e) + ".")}
		cause = "the server block of the cluster domain does not serve the pods' reverse zone"
	case route.Plugin == "forward" && e.Route.Standalone.Present():
		return describeBlock(route) + " forwards the pods' reverse zone to " + upstreams + ", which is not the standalone podptr", getPodptr(e)
	case route.Plugin == "forward":
		fix = steps{say("Remove that block."), remedy.MoveForward.Step().With("forward " + route.Zone + " " + upstreams)}
		cause = describeBlock(route) + " forwards the pods' reverse zone to " + upstreams + ", which does not give the members' names"
	default:
		fix = steps{say("Remove that block, or narrow its zones so that they leave out the pods' addresses.")}
		cause = describeBlock(route) + " takes the pods' reverse zone, and has neither podptr nor kubernetes for it"
	}
	if lacksZones {
		fix = append(fix, addZones)
	}
	return cause, inCorefile(e, fix...)
}

func whyNoPTRUpstream(e etcd, route corefile.Match) (cause string, fix steps) {
	u := e.Route.Upstream
	namespace, name := u.Service.Namespace, u.Service.Name
	cause = fmt.Sprintf("%s forwards the pods' reverse zone to Service %s/%s", describeBlock(route), namespace, name)
	switch problems := append(podptrProblems(e), dnshealth.Blocked(e.Route.Advisor, u)...); {
	case len(u.Ready()) == 0:
		return cause + ", which has no ready pod", steps{
			look("Bring that Service's pods back, or remove the forwarding. To see their state:", e.Route.Kubectl("-n "+namespace+" get deployments,pods")),
		}
	case len(problems) > 0:
		return cause + ", and " + problems[0].Cause, problems[0].Fix
	case u.HasPodptr():
		return cause + ", whose podptr does not give the member's name", steps{
			look("See that no NetworkPolicy keeps cluster DNS from it. Its log may say more:",
				e.Route.Kubectl("-n "+namespace+" logs "+u.Ready()[0].Pod.Name)),
		}
	}
	return cause + ", which does not give the members' names", steps{say("Remove the forwarding, or point it at a standalone podptr.")}
}

func describeBlock(route corefile.Match) string {
	return "the server block " + route.Block + imported(route)
}

func imported(route corefile.Match) string {
	if route.Origin == "" {
		return ""
	}
	return ", imported from " + route.Origin + ","
}

// swallowed explains a route that ends at a plugin ahead of kubernetes.
func swallowed(e etcd, route corefile.Match) (cause string, fix steps) {
	cause = "the " + route.Plugin + " plugin" + imported(route) + " takes the query, and does not pass it on to kubernetes"
	if route.Plugin == "hosts" {
		return cause, inCorefile(e, remedy.AddFallthrough.Step().With("fallthrough"))
	}
	return cause, inCorefile(e, say("Narrow the template's zones so that they leave out the cluster's names and the pods' addresses, or give it a match that does, and fallthrough."))
}
