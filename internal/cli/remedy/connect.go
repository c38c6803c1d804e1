package remedy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file says how queries come to reach a standalone podptr. No command takes that step itself,
// since it changes cluster DNS or the user's pods.

// NameInDNSConfig says how the etcd pods of a namespace ask the standalone directly. If namespace is
// empty, it is the only one that was seen to need this, or else a placeholder.
func (a Advisor) NameInDNSConfig(namespace string) Step {
	if namespaces := a.namespacesWithoutPodptr(); namespace == "" && len(namespaces) == 1 {
		namespace = namespaces[0]
	}
	s, searches := a.Standalone.Value(), SearchPath(cmp.Or(namespace, "NAMESPACE"), cmp.Or(a.Domain(), clusterdns.DefaultDomain))
	return NameInDNSConfig.Step().
		With(fmt.Sprintf("dnsPolicy: None\ndnsConfig:\n  nameservers: [%q]\n  searches: [%s]\n  options: [{name: ndots, value: \"5\"}]", s.Address(), strings.Join(searches, ", "))).
		Placeholder("NAMESPACE", "theirs").
		Note("The running members need this dnsConfig too, since they look up each new member: " + ReplaceMembers + " A member that has died must be made again.").
		Note("If a network policy limits their egress, allow UDP and TCP port 53 to podptr's pods in the namespace " + s.Service.Namespace + ".").
		Note(`Where an operator makes the pods and has no such field, see "Name it in dnsConfig" in docs/install.md.`)
}

// ReplaceMembers ends a sentence that has running members get a new dnsConfig. Without those steps, the old members would refuse the new ones.
const ReplaceMembers = `replace them as "Move a running etcd to podptr" in docs/install.md says.`

// LabelForPolicy says how a policy comes to select a namespace.
func (a Advisor) LabelForPolicy(policy clusterdns.DNSConfigPolicy, namespace string) Step {
	selector := cmp.Or(policy.Namespaces, &metav1.LabelSelector{})
	if _, byName := selector.MatchLabels[corev1.LabelMetadataName]; byName || len(selector.MatchExpressions) > 0 {
		return Say(fmt.Sprintf("Have the namespaceSelector of MutatingAdmissionPolicy %s (%s) select namespace %s. Then the members need new pods: %s",
			policy.Name, metav1.FormatLabelSelector(selector), namespace, ReplaceMembers))
	}
	words := strings.ReplaceAll(labels.FormatLabels(selector.MatchLabels), ",", " ") // a label has no comma, and nothing that a shell would read
	return LabelNamespace.Step().With(a.Kubectl("label --overwrite namespace " + namespace + " " + words)).Note("Then the members need new pods: " + ReplaceMembers)
}

// EndStandIn is for a cluster in which a stand-in Service has podptr's address.
func EndStandIn() Step {
	return Say(`Fix podptr's pods, and then give the address back, as "Emergency rollback for the standalone" in docs/install.md says.`)
}

// SearchPath is the one that the kubelet gives a pod, without the node's own domains.
func SearchPath(namespace, domain string) []string {
	return []string{namespace + ".svc." + domain, "svc." + domain, domain}
}

// namespacesWithoutPodptr returns those of the listed etcd members whose lookups are seen not to reach a podptr.
func (a Advisor) namespacesWithoutPodptr() (namespaces []string) {
	pods, listed := a.Pods.Get()
	if !listed {
		return nil
	}
	for service, members := range pods.EtcdMembers {
		if slices.ContainsFunc(members, func(pod *corev1.Pod) bool { return a.Follow(clusterdns.ClientOf(pod)).Kind == clusterdns.RouteNone }) {
			namespaces = append(namespaces, service.Namespace)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

// ForwardExists is for where nothing is seen to close the forwarded route.
var ForwardExists = Say("If the pods cannot be changed, install --standalone --route forward checks whether cluster DNS can forward their reverse zones instead, and prints how.")

// Forward returns the steps that have cluster DNS forward the listed pods' zones to the standalone.
// There are none if it does so already. [deploy.RefuseForward] must have no objection.
func (a Advisor) Forward() []Step {
	var ranges []netip.Prefix
	for _, addr := range a.Unforwarded() {
		ranges = append(ranges, clusterdns.RangeOf(addr))
	}
	if len(ranges) == 0 {
		return nil
	}
	s, standalone := a.ClusterDNS.Value(), a.Standalone.Value()
	if standalone.Mode == clusterdns.DirectOnly {
		return a.AllowForwarding()
	}
	var steps []Step
	if f := standalone.Corefile(); f != nil && !f.ListsForwarder(s.Service.Namespace) {
		steps = a.AddForwarder(standalone, s)
	}
	if s.Custom == nil {
		return append(steps, ForwardByBlock.Step(a.InCorefile(s)).With(a.serverBlock(ranges)))
	}
	for _, forwarding := range s.Corefile().Forwardings() {
		if zone, ok := arpa.ParseZone(forwarding.Zone); ok && a.InPodptrsKey(forwarding.Origin) {
			ranges = append(ranges, zone)
		}
	}
	step := ForwardByPatch.Step()
	if !s.Custom.ConfigMapExists {
		step = step.With(a.KubectlAt(s, "create configmap "+s.Custom.Name+" --field-manager=podptr"))
	}
	return append(steps, step.With(a.patchCustomFile(new(a.serverBlock(ranges)+"\n"))))
}

// patchCustomFile returns the command that sets podptr's key, or removes it if text is nil. Unlike a server-side
// apply, a merge patch keeps the other keys. The field manager is not kubectl's, whose fields Flux removes.
func (a Advisor) patchCustomFile(text *string) string {
	custom := a.ClusterDNS.Value().Custom
	patch, _ := json.Marshal(map[string]map[string]*string{"data": {custom.Key: text}}) // strings cannot fail
	return a.KubectlAt(a.ClusterDNS.Value(), "patch configmap "+custom.Name+" --type=merge --field-manager=podptr -p "+kube.ShellWord(string(patch)))
}

// serverBlock has no cache, which would keep a miss from before a member's start.
func (a Advisor) serverBlock(ranges []netip.Prefix) string {
	var keys []string
	slices.SortFunc(ranges, netip.Prefix.Compare)
	for _, prefix := range slices.Compact(ranges) {
		keys = append(keys, fmt.Sprintf("%s:%d", prefix, a.ClusterDNS.Value().Source().Port))
	}
	return strings.Join(keys, " ") + " {\n    errors\n    forward . " + a.Standalone.Value().Address() + "\n}"
}

// TakeZonesBack returns the steps that end all forwarding to the standalone that cluster DNS's Corefile shows: one for each file.
func (a Advisor) TakeZonesBack() (steps []Step) {
	var origins []string
	for _, forwarding := range a.ForwardedToStandalone().Value() {
		origins = append(origins, forwarding.Origin)
	}
	for _, origin := range slices.Compact(slices.Sorted(slices.Values(origins))) {
		where := "in " + origin
		if origin == "" {
			where = a.InCorefile(a.ClusterDNS.Value())
		}
		if a.InPodptrsKey(origin) {
			steps = append(steps, TakeZonesBack.Step().With(a.patchCustomFile(nil)))
		} else {
			steps = append(steps, Say(fmt.Sprintf("First remove the forward to %s, %s.", a.Standalone.Value().Address(), where)))
		}
	}
	return steps
}
