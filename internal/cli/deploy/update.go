package deploy

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// Update changes have, a supporting object that install has made, to be as want, which is of the same type.
// It reports whether that changed anything. Rules and ports that the user has added stay. edited says that somebody
// else has written its spec, which then stays whole.
func Update(have, want Object, edited bool) bool {
	before := have.DeepCopyObject()
	switch have := have.(type) {
	case *rbacv1.ClusterRole:
		have.Rules = updatedRules(have.Rules, want.(*rbacv1.ClusterRole).Rules)
	case *corev1.Service:
		for _, port := range want.(*corev1.Service).Spec.Ports {
			if !edited && !slices.ContainsFunc(have.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name }) {
				have.Spec.Ports = append(have.Spec.Ports, port)
			}
		}
	case *networkingv1.NetworkPolicy:
		if !edited {
			have.Spec = want.(*networkingv1.NetworkPolicy).Spec
		}
	case *policyv1.PodDisruptionBudget:
		if !edited {
			have.Spec = want.(*policyv1.PodDisruptionBudget).Spec
		}
	case *admissionv1.ValidatingAdmissionPolicy:
		if spec := want.(*admissionv1.ValidatingAdmissionPolicy).Spec; !equality.Semantic.DeepDerivative(spec, have.Spec) { // the API server adds defaults
			have.Spec = spec
		}
	}
	return !equality.Semantic.DeepEqual(before, have)
}

// updatedRules adds the wanted rules, and takes out those that only the other kind of standalone needs.
func updatedRules(have, want []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	has := func(rules []rbacv1.PolicyRule, rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(rules, func(other rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(rule, other) })
	}
	for _, object := range SupportingObjects(clusterdns.ForwardingCapable) {
		if widest, isRole := object.(*rbacv1.ClusterRole); isRole {
			have = slices.DeleteFunc(have, func(rule rbacv1.PolicyRule) bool { return has(widest.Rules, rule) && !has(want, rule) })
		}
	}
	for _, rule := range want {
		if !has(have, rule) {
			have = append(have, rule)
		}
	}
	return have
}
