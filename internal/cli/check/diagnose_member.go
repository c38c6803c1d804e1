package check

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/membership"
)

func (d *diagnosis) diagnoseMembership(m *member) {
	// Another Service's name, or an address in the certificate, can stand in.
	level := errorIf(m.refused())
	undialable := len(m.dialled) > 0 && slices.ContainsFunc(m.observations, func(o observation) bool { return !o.dialledResolves })
	switch {
	case m.refused():
	case undialable:
		level = d.severityOfURLs(m)
	case !d.checksAddresses():
		return // it needs no name of its own
	}
	for _, reason := range m.lacks {
		evidence, fix := d.mendMembership(m, reason)
		f := newFault(codeNotAMember, level, "A pod is no member of Service "+d.service.Name+".", fix...)
		f.reasons = append(f.reasons, strings.ToUpper(string(reason[:1]))+string(reason[1:])+".")
		d.add(f, m, evidence)
	}
}

func (d *diagnosis) mendMembership(m *member, reason membership.Reason) (evidence string, fix []step) {
	svc, pod := d.service, m.pod
	evidence = fmt.Sprintf("%s has hostname %q and subdomain %q", pod.Name, pod.Spec.Hostname, pod.Spec.Subdomain)
	switch reason {
	case membership.OtherSubdomain:
		return evidence, []step{
			do("Check the Service that the pods name instead:", fmt.Sprintf("kubectl podptr check %s -n %s", pod.Spec.Subdomain, svc.Namespace)),
			do(fmt.Sprintf("Or make %s their subdomain, which in a StatefulSet is serviceName.", svc.Name)),
		}
	case membership.HostNetwork:
		return fmt.Sprintf("%s has the address of node %s", pod.Name, pod.Spec.NodeName), []step{
			do("Such a pod connects from its node's address. Add the nodes' addresses to the certificate as IP SANs, or set:", "hostNetwork: false"),
		}
	case membership.NotHeadless:
		return fmt.Sprintf("the Service has type %q and cluster IP %q", svc.Spec.Type, svc.Spec.ClusterIP), []step{
			do("Delete the Service and create it again, since the field cannot be changed, with:", "clusterIP: None"),
		}
	case membership.NoSelector:
		return fmt.Sprintf("%s has the labels %s", pod.Name, labels.FormatLabels(pod.Labels)), []step{
			do("Give the Service a selector for labels that all members have:", fmt.Sprintf("kubectl -n %s set selector service %s KEY=VALUE", svc.Namespace, svc.Name)),
		}
	case membership.SelectorMismatch:
		selector := labels.FormatLabels(svc.Spec.Selector)
		return fmt.Sprintf("%s has the labels %s, and the selector is %s", pod.Name, labels.FormatLabels(pod.Labels), selector), []step{
			do("Label the pods, and the template that they came from:",
				fmt.Sprintf("kubectl -n %s label --overwrite pod %s %s", svc.Namespace, pod.Name, strings.ReplaceAll(selector, ",", " "))),
		}
	}
	return evidence, []step{
		do("Give each pod a hostname of its own, and the Service as its subdomain:", "hostname: NAME", "subdomain: "+svc.Name),
		do("A StatefulSet does both if it has:", "serviceName: "+svc.Name),
	}
}
