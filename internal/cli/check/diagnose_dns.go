package check

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/membership"
	"github.com/podptr/podptr/internal/version"
)

const installCommand = "kubectl podptr install --image REGISTRY/podptr:" + version.Tag

func (d *diagnosis) diagnoseMembership(m *member) {
	svc := d.service
	f := Finding{
		Code: codeNotAMember,
		// Another Service's name, or an address in the certificate, can stand in.
		Severity: errorIf(m.refused() || m.peerHost != "" && slices.ContainsFunc(m.observations, func(o observation) bool { return !o.resolves })),
		Message:  fmt.Sprintf("A pod is no member of Service %s: %s.", svc.Name, m.reason),
		Fix: fmt.Sprintf("Give each pod a hostname of its own, and the Service as its subdomain:\n  hostname: NAME\n  subdomain: %s\n"+
			"A StatefulSet does both if it has:\n  serviceName: %[1]s", svc.Name),
	}
	evidence := fmt.Sprintf("%s has hostname %q and subdomain %q", m.pod.Name, m.pod.Spec.Hostname, m.pod.Spec.Subdomain)
	switch m.reason {
	case membership.OtherSubdomain:
		f.Fix = fmt.Sprintf("Check the Service that the pods name instead:\n  kubectl podptr check %s -n %s\n"+
			"Or make %s their subdomain, which in a StatefulSet is serviceName.", m.pod.Spec.Subdomain, svc.Namespace, svc.Name)
	case membership.HostNetwork:
		f.Fix = "Such a pod connects from its node's address. Add the nodes' addresses to the certificate as IP SANs, or set:\n  hostNetwork: false"
		evidence = fmt.Sprintf("%s has the address of node %s", m.pod.Name, m.pod.Spec.NodeName)
	case membership.NotHeadless:
		f.Fix = "Delete the Service and create it again, since the field cannot be changed, with:\n  clusterIP: None"
		evidence = fmt.Sprintf("the Service has type %q and cluster IP %q", svc.Spec.Type, svc.Spec.ClusterIP)
	case membership.NoSelector:
		f.Fix = fmt.Sprintf("Give the Service a selector for labels that all members have:\n  kubectl -n %s set selector service %s KEY=VALUE", svc.Namespace, svc.Name)
		evidence = fmt.Sprintf("%s has the labels %s", m.pod.Name, labels.FormatLabels(m.pod.Labels))
	case membership.SelectorMismatch:
		selector := labels.FormatLabels(svc.Spec.Selector)
		f.Fix = fmt.Sprintf("Label the pod, and the template that it came from:\n  kubectl -n %s label --overwrite pod %s %s",
			svc.Namespace, m.pod.Name, strings.ReplaceAll(selector, ",", " "))
		evidence = fmt.Sprintf("%s has the labels %s, and the selector is %s", m.pod.Name, labels.FormatLabels(m.pod.Labels), selector)
	}
	d.add(f, m, evidence)
}

func (d *diagnosis) diagnosePTRs(m *member, o observation) {
	evidence := fmt.Sprintf("%s (%s): %s from %s", m.pod.Name, o.addr, cmp.Or(strings.Join(o.ptrs, ", "), emptyReply(o.rcode)), o.from())
	if slices.Contains(o.ptrs, d.name(m)) {
		// Aliases were asked for.
		if slices.ContainsFunc(o.ptrs, func(ptr string) bool { return !slices.Contains(d.ownNames(m), ptr) }) {
			d.add(Finding{
				Code: codeMultiplePTRs, Severity: severityWarning,
				Message: "An address has several names, as when a second Service selects the pod. Official builds of etcd try them all; builds with cgo, glibc and Java see only one, at random.",
				Fix:     "Install podptr, which answers with the member's name alone:\n  " + installCommand,
			}, m, evidence)
		}
		return
	}
	f := Finding{Code: codeNoPTR, Severity: errorIf(!o.accepted), Message: "A member's address has no PTR, which a wildcard SAN needs"}
	if len(o.ptrs) > 0 {
		f.Code, f.Message = codeForeignPTR, "A member's address has a PTR that is not the member's name"
	}
	cause, fix := d.whyNoPTR(m, o.addr, o.servers[0])
	f.Message, f.Fix = f.Message+": "+cause+".", fix
	d.add(f, m, evidence)
}

func emptyReply(rcode int) string {
	if rcode == dns.RcodeSuccess {
		return "an empty answer"
	}
	return cmp.Or(dns.RcodeToString[rcode], "an unknown error")
}

func (d *diagnosis) whyNoPTR(m *member, addr netip.Addr, s *server) (cause, fix string) {
	zones := fmt.Sprintf("%s, add the reverse zones to the kubernetes plugin, and to its server block unless that is \".\":\n"+
		"  kubernetes %s in-addr.arpa ip6.arpa {\n      fallthrough in-addr.arpa ip6.arpa\n"+
		"Remove any other server block for the pods' reverse zone. \"kubectl podptr install\" adds the zones too.", s.inCorefile(), d.domain)
	switch {
	case slices.ContainsFunc(m.pod.Spec.HostAliases, func(a corev1.HostAlias) bool { return slices.Contains(parseAddrs(a.IP), addr) }):
		return "hostAliases name it, so DNS is not asked", "Remove the members' addresses from hostAliases, or add their full names there."
	case s.corefile != nil && !s.corefile.ServesReverse(addr):
		return "the Corefile does not serve the pods' reverse zone", zones
	case d.hiddenUntilReady(m) && s.podptr != present:
		return "the pod is not ready, and the Service publishes only those that are", d.publishFix(s)
	case s.corefile == nil:
		return "most likely the server does not serve the pods' reverse zone", zones
	}
	return "the Corefile serves the reverse zone, yet the record is missing", d.missingRecordFix(s)
}

func (s *server) inCorefile() string {
	if s.edit == "" {
		return "In the Corefile"
	}
	return "In the Corefile (" + s.edit + ")"
}

func (d *diagnosis) hiddenUntilReady(m *member) bool {
	ready := slices.ContainsFunc(m.pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return !d.service.Spec.PublishNotReadyAddresses && (!ready || m.pod.DeletionTimestamp != nil)
}

func (d *diagnosis) publishFix(s *server) string {
	fix := fmt.Sprintf("Have the Service publish members that are not ready:\n"+
		`  kubectl -n %s patch service %s -p '{"spec":{"publishNotReadyAddresses":true}}'`, d.service.Namespace, d.service.Name)
	if s.podptr == absent {
		return fix + "\nOr install podptr, and add this line to its block in the Corefile:\n  addresses all"
	}
	return fix + "\nOr add this line to the podptr block of the Corefile:\n  addresses all"
}

func (d *diagnosis) missingRecordFix(s *server) string {
	switch {
	case s.corefile != nil && s.corefile.HidesServices():
		return s.inCorefile() + ", let the kubernetes plugin's namespaces, labels and namespace_labels admit this Service."
	case s.podptr == present:
		return s.inCorefile() + ", see that podptr's zones, namespaces and exclude admit this Service, and read the replica's log."
	}
	return "A miss from before the pod's address was reported stays cached, usually for 30 s: check again. podptr prevents such misses:\n  " + installCommand
}

var addressesAll = regexp.MustCompile(`(?m)^[^#\n]*\baddresses\s+all\b`)

// publishesEarly reports whether s is known to resolve the names of members that are not ready.
func (d *diagnosis) publishesEarly(s *server) bool {
	return d.service.Spec.PublishNotReadyAddresses ||
		s.podptr == present && (membership.Publishes(d.service) || s.corefile != nil && addressesAll.MatchString(s.corefile.String()))
}

func (d *diagnosis) diagnoseAddress(m *member, o observation) {
	host := cmp.Or(m.peerHost, d.name(m))
	ownName := slices.Contains(d.ownNames(m), host)
	if o.resolves {
		for _, s := range o.servers {
			if ownName && !d.hiddenUntilReady(m) && !d.publishesEarly(s) {
				d.add(Finding{
					Code: codeNoAddress, Severity: severityWarning, Fix: d.publishFix(s),
					Message: "The members' names resolve only while they are ready, so peers cannot dial one that needs them to become ready.",
				}, m, "Service "+d.service.Name+" does not set publishNotReadyAddresses")
			}
		}
		return
	}
	s := o.servers[0]
	f := Finding{Code: codeNoAddress, Severity: severityError, Message: "A member's name does not resolve to it, so peers cannot dial it."}
	switch {
	case !ownName:
		f.Fix = "Advertise each member under its own name:\n  --initial-advertise-peer-urls=https://HOSTNAME." + d.zone(m) + ":2380"
	case d.hiddenUntilReady(m):
		f.Message, f.Fix = "A member's name does not resolve until it is ready, so peers cannot dial it.", d.publishFix(s)
	default:
		f.Fix = d.missingRecordFix(s)
	}
	d.add(f, m, fmt.Sprintf("%s: %s does not lead to %s at %s", m.pod.Name, host, o.addr, o.from()))
}

func (d *diagnosis) diagnoseServers() {
	for _, s := range d.servers {
		if s.podptr != absent {
			continue
		}
		if d.forwardsReverse(s) {
			d.note("DNS replica %s forwards the pods' reverse zone. Whether that server runs podptr is unknown.", s.name)
			continue
		}
		evidence := []string{s.name + " runs without podptr"}
		for _, r := range d.refusals {
			if r.Source == sourceMember || r.reason == membership.Finished {
				evidence = append(evidence, fmt.Sprintf("the log has a refusal of %s (%s)", r.Name, r.Address))
			}
		}
		d.add(Finding{
			Code: codePodptrMissing, Severity: severityWarning,
			Message: "A new member connects before the kubelet reports its address. Without podptr it has no PTR then, is refused, and exits.",
			Fix:     "Install podptr, from an image that you have built:\n  " + installCommand,
		}, nil, evidence...)
	}
}

// forwardsReverse reports whether s gave a member's PTR that it cannot have known itself.
func (d *diagnosis) forwardsReverse(s *server) bool {
	return s.corefile != nil && slices.ContainsFunc(d.members, func(m *member) bool {
		return slices.ContainsFunc(m.observations, func(o observation) bool {
			return slices.Contains(o.servers, s) && slices.Contains(o.ptrs, d.name(m)) && !s.corefile.ServesReverse(o.addr)
		})
	})
}
