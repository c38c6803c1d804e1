package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/corefile"
)

func (d *diagnosis) diagnosePTRs(m *member, o observation) {
	if !d.checksAddresses() || d.withoutPTRs() != nil {
		return
	}
	evidence := fmt.Sprintf("%s (%s): %s from %s", m.pod.Name, o.addr, cmp.Or(strings.Join(o.ptrs, ", "), emptyReply(o.ptrRcode)), serverNames(o.servers))
	if slices.Contains(o.ptrs, d.name(m)) {
		// The member's short names are there only because the alias option asks for them.
		if slices.ContainsFunc(o.ptrs, func(ptr string) bool { return !d.isOwnName(m, ptr) }) {
			d.add(newFault(codeMultiplePTRs, severityWarning,
				"An address has several names, as when a second Service selects the pod. Official builds of etcd try them all; builds with cgo, glibc and Java see only one, at random.",
				append([]step{do("podptr answers with the member's name alone.")}, d.getPodptr()...)...), m, evidence)
		}
		return
	}
	c, symptom := codeNoPTR, "A member's address has no PTR, which a wildcard SAN needs"
	if len(o.ptrs) > 0 {
		c, symptom = codeForeignPTR, "A member's address has a PTR that is not the member's name"
	}
	cause, fix := d.whyNoPTR(m, o)
	d.add(newFault(c, errorIf(!o.accepted), symptom+": "+cause+".", fix...), m, evidence)
}

// emptyReply describes a reply that has no records.
func emptyReply(rcode int) string {
	switch rcode {
	case dns.RcodeSuccess:
		return "an empty answer"
	case noReply:
		return "no reply"
	}
	return cmp.Or(dns.RcodeToString[rcode], "an unknown error")
}

func (d *diagnosis) whyNoPTR(m *member, o observation) (cause string, fix []step) {
	s := o.servers[0]
	if slices.ContainsFunc(m.pod.Spec.HostAliases, func(a corev1.HostAlias) bool { return slices.Contains(parseAddrs(a.IP), o.addr) }) {
		return "hostAliases name it, so DNS is not asked", []step{do("Remove the members' addresses from hostAliases, or add their full names there.")}
	}
	var route corefile.Route
	if s.corefile != nil {
		if route = s.corefile.ReverseRoute(o.addr); !route.KnowsPods() {
			return d.whyMisrouted(s, route, o)
		}
	}
	switch {
	case d.hiddenUntilReady(m) && !s.podptr:
		return "the pod is not ready, and the Service publishes only those that are", d.publishFix()
	case s.corefile == nil:
		return "the Corefile is unknown, but the usual cause is that it does not serve the pods' reverse zone", []step{
			do("In the Corefile, see that the kubernetes plugin and its server block have the reverse zones:",
				"kubernetes "+d.domain+" in-addr.arpa ip6.arpa {\n    fallthrough in-addr.arpa ip6.arpa\n}"),
		}
	}
	return "the query reaches " + route.Plugin + ", yet the record is missing", d.missingRecordFix(s, route, o.ptrRcode)
}

// whyMisrouted explains a PTR query that gets to neither podptr nor the kubernetes plugin.
func (d *diagnosis) whyMisrouted(s *server, route corefile.Route, o observation) (cause string, fix []step) {
	directive, lacksZones := s.corefile.KubernetesWithReverseZones(o.addr)
	addZones := do(d.inCorefile()+", put this in place of the kubernetes plugin, with its block if it has one:", directive)
	upstreams := strings.Join(route.Upstreams, " ")
	switch {
	case route.Plugin == "template" || route.Plugin == "hosts":
		return swallowed(route)
	case d.route.Upstream != nil:
		return d.whyNoPTRUpstream(route)
	case route.Main:
		return "the Corefile does not serve the pods' reverse zone", []step{addZones}
	case route.Zone == "" || route.Zone == ".":
		fix = []step{do(d.inCorefile() + ", add in-addr.arpa and ip6.arpa to the zones of the server block that has the kubernetes plugin.")}
		cause = "the server block of the cluster domain does not serve the pods' reverse zone"
	case route.Plugin == "forward" && d.route.Standalone != nil:
		return describeBlock(route) + " forwards the pods' reverse zone to " + upstreams + ", which is not the standalone podptr", d.getPodptr()
	case route.Plugin == "forward":
		fix = []step{do("Remove that block. If its server is needed for addresses that are no pods', put this before the other forward lines of the cluster domain's block, "+
			"which must serve the zone too:", "forward "+route.Zone+" "+upstreams)}
		cause = describeBlock(route) + " forwards the pods' reverse zone to " + upstreams + ", which does not give the members' names"
	default:
		fix = []step{do("Remove that block, or narrow its zones so that they leave out the pods' addresses.")}
		cause = describeBlock(route) + " takes the pods' reverse zone, and has neither podptr nor kubernetes for it"
	}
	if lacksZones {
		fix = append(fix, addZones)
	}
	return cause, fix
}

func (d *diagnosis) whyNoPTRUpstream(route corefile.Route) (cause string, fix []step) {
	u := d.route.Upstream
	namespace, name := u.Service.Namespace, u.Service.Name
	cause = fmt.Sprintf("%s forwards the pods' reverse zone to Service %s/%s", describeBlock(route), namespace, name)
	switch {
	case len(u.Ready()) == 0:
		return cause + ", which has no ready pod", []step{
			do("Bring that Service's pods back, or remove the forwarding. To see their state:", d.route.Kubectl("-n "+namespace+" get deployments,pods")),
		}
	case len(d.gaps()) > 0:
		return cause + ", and " + d.gaps()[0].Cause, []step{d.gaps()[0].Fix}
	case u.HasPodptr():
		return cause + ", whose podptr does not give the member's name", []step{
			do("See that no NetworkPolicy keeps cluster DNS from it. Its log may say more:",
				d.route.Kubectl("-n "+namespace+" logs "+u.Ready()[0].Pod.Name)),
		}
	}
	return cause + ", which does not give the members' names", []step{do("Remove the forwarding, or point it at a standalone podptr.")}
}

func describeBlock(route corefile.Route) string {
	return "the server block " + route.Block + imported(route)
}

func imported(route corefile.Route) string {
	if route.Origin == "" {
		return ""
	}
	return ", imported from " + route.Origin + ","
}

// swallowed explains a route that ends at a plugin ahead of kubernetes.
func swallowed(route corefile.Route) (cause string, fix []step) {
	cause = "the " + route.Plugin + " plugin" + imported(route) + " takes the query, and does not pass it on to kubernetes"
	if route.Plugin == "hosts" {
		return cause, []step{do("Remove any entry for a member from the hosts plugin, and see that its block, in braces, has this line:", "fallthrough")}
	}
	return cause, []step{do("Narrow the template's zones so that they leave out the cluster's names and the pods' addresses, or give it a match that does, and fallthrough.")}
}
