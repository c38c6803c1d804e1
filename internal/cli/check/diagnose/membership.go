package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/membership"
)

func notAMember(e etcd, m *member) []fault {
	// Another Service's name, or an address in the certificate, can stand in.
	p := risk
	switch {
	case m.Lacks == "":
		return nil
	case wouldBeRefused(m) && needsPTR(e, m):
		p = proofFor(e, m)
	case len(m.Dialled) > 0 && slices.ContainsFunc(m.Observations, func(o observation) bool { return !o.DialledResolves }):
		p = proofOfURLs(e, m)
	case !needsPTR(e, m):
		return nil // it needs no name of its own
	}
	shown, fix := mendMembership(e, m)
	return []fault{{code: codeNotAMember, proof: p, evidence: lines{m.Pod.Name + ": " + string(m.Lacks), shown}, fix: fix}}
}

func mendMembership(e etcd, m *member) (shown string, fix steps) {
	svc, pod := e.Service, m.Pod
	shown = fmt.Sprintf("%s has hostname %q and subdomain %q", pod.Name, pod.Spec.Hostname, pod.Spec.Subdomain)
	switch m.Lacks {
	case membership.OtherSubdomain:
		return shown, steps{
			do("Check the Service that the pods name instead:", e.Route.PluginCommand(fmt.Sprintf("check %s -n %s", pod.Spec.Subdomain, svc.Namespace))),
			do(fmt.Sprintf("Or make %s their subdomain, which in a StatefulSet is serviceName.", svc.Name)),
		}
	case membership.HostNetwork:
		return fmt.Sprintf("%s has the address of node %s", pod.Name, pod.Spec.NodeName), steps{
			do("Such a pod connects from its node's address. Add the nodes' addresses to the certificate as IP SANs."),
		}
	case membership.NotHeadless:
		return fmt.Sprintf("the Service has type %q and cluster IP %q", svc.Spec.Type, svc.Spec.ClusterIP), steps{
			do("The peers need a headless Service. This one cannot be changed into that, and clients may depend on its address: "+
				"add a Service for them before you replace it, or add one for the peers and make that the pods' subdomain. A headless Service has:", "clusterIP: None"),
		}
	case membership.NoSelector:
		return fmt.Sprintf("%s has the labels %s", pod.Name, labels.FormatLabels(pod.Labels)), steps{
			do("Give the Service a selector for labels that all members have:", e.Route.Kubectl(fmt.Sprintf("-n %s set selector service %s KEY=VALUE", svc.Namespace, svc.Name))),
		}
	case membership.SelectorMismatch:
		selector := labels.FormatLabels(svc.Spec.Selector)
		return fmt.Sprintf("%s has the labels %s, and the selector is %s", pod.Name, labels.FormatLabels(pod.Labels), selector), steps{
			do("Label the pods, and the template that they came from:",
				e.Route.Kubectl(fmt.Sprintf("-n %s label --overwrite pod %s %s", svc.Namespace, pod.Name, strings.ReplaceAll(selector, ",", " ")))),
		}
	}
	return shown, steps{
		do("Give each pod a hostname of its own, and the Service as its subdomain:", "hostname: NAME", "subdomain: "+svc.Name),
		do("A StatefulSet does both if it has:", "serviceName: "+svc.Name),
	}
}
