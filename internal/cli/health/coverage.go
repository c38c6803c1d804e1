package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// This file says which etcd members ask podptr, and why the others do not.

// A CoverageState says whether a member's lookups reach podptr. Its values are in the JSON of status.
type CoverageState string

// The states.
const (
	Covered              CoverageState = "covered"
	ToReplace            CoverageState = "to-replace"             // the admission policy would cover a new pod
	NamespaceNotSelected CoverageState = "namespace-not-selected" // by the admission policy
	OwnDNSSettings       CoverageState = "own-dns-settings"       // which the admission policy leaves alone
	MeshCapturesDNS      CoverageState = "mesh-captures-dns"
	NoDNS                CoverageState = "no-dns" // nothing answers at its nameserver
	NotCovered           CoverageState = "not-covered"
	UnknownCoverage      CoverageState = "unknown"
)

// A MemberCoverage is the state of one member.
type MemberCoverage struct {
	State CoverageState
	// Why is a clause without a full stop, in which "it" is the member. Why and Fix are empty for a covered member.
	Why string
	Fix []remedy.Step
}

// CoverageOf judges a member. [clusterdns.ClientOf] it should be among the clients of the snapshot's scope.
func CoverageOf(a remedy.Advisor, pod *corev1.Pod) MemberCoverage {
	client := clusterdns.ClientOf(pod)
	route := a.RouteOf(client)
	if why, fix := whyNoDNS(a, client.Nameserver, pod.Namespace); why != "" {
		return MemberCoverage{NoDNS, "it has no DNS, since " + why, fix}
	}
	ownPolicy := !slices.Contains([]corev1.DNSPolicy{"", corev1.DNSClusterFirst, corev1.DNSClusterFirstWithHostNet}, pod.Spec.DNSPolicy)
	ownNameservers := pod.Spec.DNSConfig != nil && len(pod.Spec.DNSConfig.Nameservers) > 0
	asksItsNode := pod.Spec.DNSPolicy == corev1.DNSDefault && !clusterdns.MeshCapturesDNS(pod)
	asksOutsideServer := client.Nameserver != "" && a.ServerAt(client.Nameserver).Absent()
	switch {
	case route.PodptrServer() != nil && !asksItsNode:
		return MemberCoverage{State: Covered}
	case clusterdns.MeshCapturesDNS(pod):
		fix := remedy.Say(fmt.Sprintf(`Give the pods the annotation %s: "false". They also need podptr in their dnsConfig.`, clusterdns.AnnotationDNSCapture))
		return MemberCoverage{MeshCapturesDNS, "Istio's ambient mesh captures its DNS, and sends that to cluster DNS", []remedy.Step{fix}}
	case route.Kind == clusterdns.RouteUnknown && !asksOutsideServer:
		return MemberCoverage{State: UnknownCoverage, Why: "a DNS server on its way could not be read"}
	case ownPolicy || ownNameservers:
		return MemberCoverage{OwnDNSSettings, ownSettings(pod), route.Reach(pod.Namespace)}
	}
	return coverageByPolicy(route, pod)
}

func ownSettings(pod *corev1.Pod) string {
	if config := pod.Spec.DNSConfig; config != nil && len(config.Nameservers) > 0 {
		return fmt.Sprintf("it has its own nameservers (%s), with dnsPolicy %s", strings.Join(config.Nameservers, ", "), pod.Spec.DNSPolicy)
	}
	return fmt.Sprintf("it has its own dnsPolicy, %s", pod.Spec.DNSPolicy)
}

// coverageByPolicy is for a member that asks a cluster DNS without podptr, and that an admission policy could change.
func coverageByPolicy(route remedy.RouteAdvisor, pod *corev1.Pod) MemberCoverage {
	if policy, found := route.PolicyFor(pod.Namespace, pod.Spec.Subdomain); found {
		fix := remedy.Say("The members need new pods: " + remedy.ReplaceMembers)
		return MemberCoverage{ToReplace, "it is older than the admission policy " + policy.Name + ", or than its namespace's label", []remedy.Step{fix}}
	}
	policies := route.DNSConfigPolicies.Value()
	if i := slices.IndexFunc(policies, func(p clusterdns.DNSConfigPolicy) bool { return p.AppliesTo(pod.Spec.Subdomain) }); i >= 0 && route.NamespaceLabels.Present() {
		fix := route.LabelForPolicy(policies[i], pod.Namespace)
		return MemberCoverage{NamespaceNotSelected, "the admission policy does not select its namespace", []remedy.Step{fix}}
	}
	return MemberCoverage{NotCovered, "it asks cluster DNS, which has no podptr", route.Reach(pod.Namespace)}
}

// whyNoDNS returns why nothing can answer at a pod's own nameserver, or "". namespace may be empty.
func whyNoDNS(a remedy.Advisor, nameserver, namespace string) (why string, fix []remedy.Step) {
	if server := a.ServerAt(nameserver).Value(); server.IsStandalone() && len(server.Ready()) == 0 {
		return fmt.Sprintf("its nameserver, podptr's Service %s, has no ready pod", server), []remedy.Step{remedy.Look("This says why, and how to fix it:", a.PluginCommand("status"))}
	}
	if !a.IsVacant(nameserver).Value() {
		return "", nil
	}
	fix = []remedy.Step{remedy.Say(fmt.Sprintf("If that was podptr's address, give it back to podptr's Service: the chart's value is service.clusterIP=%s. The pods then have DNS again at once.", nameserver))}
	if a.Standalone.Present() {
		fix = append(fix, a.NameInDNSConfig(namespace).Or())
	} else {
		fix = append(fix, remedy.Say(`Or hand the address to cluster DNS, as "Emergency rollback for the standalone" in docs/install.md says, and then replace the pods without that dnsConfig.`))
	}
	return fmt.Sprintf("its nameserver %s is in the range for Services, and no Service has that address", nameserver), fix
}

// PodsWithoutDNS returns a problem for each nameserver that listed pods ask, and that no Service has.
func PodsWithoutDNS(a remedy.Advisor) (problems []remedy.Problem) {
	pods, listed := a.Pods.Get()
	if !listed {
		return nil
	}
	for _, nameserver := range slices.Sorted(maps.Keys(pods.ByNameserver)) {
		if names := pods.ByNameserver[nameserver]; a.IsVacant(nameserver).Value() {
			_, fix := whyNoDNS(a, nameserver, "")
			problems = append(problems, remedy.NewProblem("no-nameserver", fix, "%d pods have no DNS, among them %s: their nameserver is %s, and no Service has that address", len(names), names[0], nameserver))
		}
	}
	return problems
}

// A ServiceCoverage has the members of one etcd Service.
type ServiceCoverage struct {
	Service types.NamespacedName
	Covered int
	// Gaps has the other members. Those with the same reason are together.
	Gaps []Gap
}

// A Gap is some members that do not ask podptr.
type Gap struct {
	MemberCoverage
	Pods []string
}

// Coverage judges the members of each listed etcd Service, in the order of the Services' names.
func Coverage(a remedy.Advisor) (services []ServiceCoverage) {
	pods, listed := a.Pods.Get()
	if !listed {
		return nil
	}
	for name, members := range pods.EtcdMembers {
		service := ServiceCoverage{Service: name}
		for _, pod := range members {
			service.add(pod.Name, CoverageOf(a, pod))
		}
		services = append(services, service)
	}
	slices.SortFunc(services, func(a, b ServiceCoverage) int { return cmp.Compare(a.Service.String(), b.Service.String()) })
	return services
}

func (s *ServiceCoverage) add(pod string, c MemberCoverage) {
	switch i := slices.IndexFunc(s.Gaps, func(gap Gap) bool { return gap.State == c.State && gap.Why == c.Why }); {
	case c.State == Covered:
		s.Covered++
	case i >= 0:
		s.Gaps[i].Pods = append(s.Gaps[i].Pods, pod)
	default:
		s.Gaps = append(s.Gaps, Gap{c, []string{pod}})
	}
}

// Warnings returns one for each gap that is not reported as a problem.
func (s ServiceCoverage) Warnings() (warnings []remedy.Problem) {
	for _, gap := range s.Gaps {
		if gap.State != NoDNS && gap.State != UnknownCoverage {
			warnings = append(warnings, remedy.NewProblem("", gap.Fix, "the lookups of pods of the etcd Service %s do not reach podptr. For %s, %s", s.Service, strings.Join(gap.Pods, ", "), gap.Why))
		}
	}
	return warnings
}
