package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/membership"
)

func notAMember(e etcd, m *member) []fault {
	// Another Service's name, or an address in the certificate, can stand in.
	p := risk
	switch {
	case m.WhyNotMember == "":
		return nil
	case wouldBeRefused(m) && needsPTR(e, m):
		p = proofFor(e, m)
	case len(m.Dialled) > 0 && slices.ContainsFunc(m.Lookups, func(o lookup) bool { return !o.DialledResolves }):
		p = proofOfURLs(e, m)
	case !needsPTR(e, m):
		return nil // it needs no name in DNS
	}
	f := fault{code: codeNotAMember, proof: p}
	for _, reason := range allReasons(e, m) {
		shown, fix := fixMembership(e, m, reason)
		f.evidence, f.fix = append(f.evidence, m.Pod.Name+": "+string(reason), shown), append(f.fix, fix...)
	}
	return []fault{f}
}

// allReasons returns m.WhyNotMember and, if the pod lacks a name, what would still keep it from being a member with one.
func allReasons(e etcd, m *member) []membership.Reason {
	named := m.Pod.DeepCopy()
	named.Spec.Hostname, named.Spec.Subdomain = "named", e.Service.Name
	if next := membership.Check(named, e.Service); next != membership.Member && (m.WhyNotMember == membership.NoHostname || m.WhyNotMember == membership.NoSubdomain || dialledUnderAnotherService(e, m)) {
		return []membership.Reason{m.WhyNotMember, next}
	}
	return []membership.Reason{m.WhyNotMember}
}

// dialledUnderAnotherService reports whether the peer URLs name the Service that is being checked, while the pod's subdomain is another.
func dialledUnderAnotherService(e etcd, m *member) bool {
	return m.WhyNotMember == membership.OtherSubdomain && m.PeerService == e.Service.Name
}

func fixMembership(e etcd, m *member, reason membership.Reason) (shown string, fix steps) {
	svc, pod := e.Service, m.Pod
	shown = fmt.Sprintf("%s has hostname %q and subdomain %q", pod.Name, pod.Spec.Hostname, pod.Spec.Subdomain)
	switch reason {
	case membership.OtherSubdomain:
		if dialledUnderAnotherService(e, m) {
			return shown + ", but is dialled as " + m.Dialled[0], steps{remedy.SetServiceName.Step(svc.Name).With("serviceName: " + svc.Name).
				Note("That field cannot be changed: delete the StatefulSet with --cascade=orphan, create it again, and then replace its pods.")}
		}
		return shown, steps{
			look("Check the Service that the pods name instead:", e.Route.PluginCommand(fmt.Sprintf("check %s -n %s", pod.Spec.Subdomain, svc.Namespace))),
			say(fmt.Sprintf("Or make %s their subdomain, which in a StatefulSet is serviceName.", svc.Name)),
		}
	case membership.HostNetwork:
		return fmt.Sprintf("%s has the address of node %s", pod.Name, pod.Spec.NodeName), steps{
			say("Such a pod connects from its node's address. Add the nodes' addresses to the certificate as IP SANs."),
		}
	case membership.NotHeadless:
		return fmt.Sprintf("the Service has type %q and cluster IP %q", svc.Spec.Type, svc.Spec.ClusterIP), steps{
			remedy.MakeHeadless.Step().With("clusterIP: None").Note("This one cannot be changed into that, so it must be made again, and clients may depend on its address. " +
				"Add a Service for them first, or add one for the peers and make that the pods' subdomain."),
		}
	case membership.NoSelector:
		return fmt.Sprintf("%s has the labels %s", pod.Name, labels.FormatLabels(pod.Labels)), steps{
			say("Give the Service a selector for labels that all members have."),
		}
	case membership.SelectorMismatch:
		selector := labels.FormatLabels(svc.Spec.Selector)
		return fmt.Sprintf("%s has the labels %s, and the selector is %s", pod.Name, labels.FormatLabels(pod.Labels), selector), steps{
			remedy.LabelPods.Step().With(
				e.Route.Kubectl(fmt.Sprintf("-n %s label --overwrite pod %s %s", svc.Namespace, pod.Name, strings.ReplaceAll(selector, ",", " ")))),
		}
	}
	return shown, steps{remedy.NamePods.Step().With("hostname: HOSTNAME", "subdomain: "+svc.Name).Placeholder("HOSTNAME", "each pod's own").
		Note("A StatefulSet does both if it has serviceName: " + svc.Name + ". The pods must be made again.")}
}
