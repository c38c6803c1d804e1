package deploy

import (
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// EditWarning returns an admission policy and its binding. They warn whoever edits the original ConfigMap or
// Deployment, which has no effect until the next install, although kubectl reports success. They never deny.
//
// The policy must not take podptr's ConfigMap as a parameter. When the last binding with a built-in paramKind is deleted,
// the API server stops watching that kind until it restarts (kubernetes/kubernetes#130887), which breaks other policies too.
func (p *Plan) EditWarning() []Object {
	policy, binding := editWarningIn(p.Namespace)
	onUpdateOf := func(group, resource, name string) admissionv1.NamedRuleWithOperations {
		return admissionv1.NamedRuleWithOperations{ResourceNames: []string{name}, RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}}
	}
	policy.Spec = admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Ignore),
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: p.Namespace}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{
				onUpdateOf("", "configmaps", p.OriginalSource.ConfigMap), onUpdateOf("apps", "deployments", p.Original.Name),
			},
		},
		// dyn keeps the API server from checking each expression against the other kind too.
		Validations: []admissionv1.Validation{{
			Expression: `request.kind.kind != "ConfigMap" || dyn(object).?data == dyn(oldObject).?data`,
			Message:    `while Deployment ` + clusterdns.Name + ` exists, cluster DNS runs a copy of this ConfigMap, and your change takes effect only after "kubectl podptr install"`,
		}, {
			Expression: `request.kind.kind != "Deployment" || dyn(object).spec.replicas > 0 || dyn(object).spec.template == dyn(oldObject).spec.template`,
			Message:    "cluster DNS is served by Deployment " + clusterdns.Name + ", so this change has no effect on it. Change or restart " + clusterdns.Name + " too",
		}},
	}
	binding.Spec = admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        policy.Name,
		ValidationActions: []admissionv1.ValidationAction{admissionv1.Warn},
	}
	return []Object{policy, binding}
}

// EditWarningNames returns the objects of [Plan.EditWarning] for a namespace, with only their metadata.
func EditWarningNames(namespace string) []Object {
	policy, binding := editWarningIn(namespace)
	return []Object{binding, policy}
}

func editWarningIn(namespace string) (*admissionv1.ValidatingAdmissionPolicy, *admissionv1.ValidatingAdmissionPolicyBinding) {
	kind := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind}
	}
	meta := metav1.ObjectMeta{
		Name:        clusterdns.Name + "." + namespace,
		Labels:      map[string]string{clusterdns.LabelRole: clusterdns.RoleClusterDNS},
		Annotations: map[string]string{clusterdns.AnnotationFormat: strconv.Itoa(clusterdns.Format)},
	}
	return &admissionv1.ValidatingAdmissionPolicy{TypeMeta: kind("ValidatingAdmissionPolicy"), ObjectMeta: meta},
		&admissionv1.ValidatingAdmissionPolicyBinding{TypeMeta: kind("ValidatingAdmissionPolicyBinding"), ObjectMeta: meta}
}
