package health

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Blocked returns a problem if network policies let no query from another namespace into the pods of s, which may be nil.
func Blocked(a remedy.Advisor, s *clusterdns.Server) []remedy.Problem {
	if s == nil || len(s.Replicas) == 0 {
		return nil
	}
	var names []string
	replica := s.Replicas[0]
	for _, policy := range s.Policies.Value() {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		switch {
		case err != nil || !selector.Matches(labels.Set(replica.Pod.Labels)) || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress):
		case slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool { return admitsQueries(rule, replica.DNSPort) }):
			return nil
		default:
			names = append(names, policy.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	port := new(intstr.FromInt(replica.DNSPort))
	policy, _ := json.Marshal(networkingv1.NetworkPolicy{ // it has nothing that could fail
		TypeMeta: metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"}, ObjectMeta: metav1.ObjectMeta{Name: s.Service.Name + "-queries"},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: s.Service.Spec.Selector},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{Ports: []networkingv1.NetworkPolicyPort{
				{Protocol: new(corev1.ProtocolUDP), Port: port}, {Protocol: new(corev1.ProtocolTCP), Port: port},
			}}},
		},
	})
	fix := remedy.AllowQueries.Step().With("echo " + kube.ShellWord(string(policy)) + " | " + a.KubectlAt(s, "create -f -"))
	return []remedy.Problem{remedy.NewProblem("blocked", []remedy.Step{fix}, "the NetworkPolicy %s in namespace %s lets no query reach the pods of Service %s", strings.Join(names, " and "), s.Service.Namespace, s)}
}

// admitsQueries reports whether a rule may let pods of other namespaces reach a UDP port.
func admitsQueries(rule networkingv1.NetworkPolicyIngressRule, port int) bool {
	fromOutside := func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.NamespaceSelector != nil || peer.IPBlock != nil
	}
	toPort := func(p networkingv1.NetworkPolicyPort) bool {
		inRange := p.Port == nil || p.Port.Type == intstr.String || p.Port.IntValue() <= port && port <= int(cmp.Or(ptr.Deref(p.EndPort, 0), p.Port.IntVal))
		return ptr.Deref(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolUDP && inRange
	}
	return (len(rule.From) == 0 || slices.ContainsFunc(rule.From, fromOutside)) && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, toPort))
}
