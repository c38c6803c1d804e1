package clusterdns

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	admissionv1beta1 "k8s.io/api/admissionregistration/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/kube"
)

// annotationServices is on a policy that applies only to some Services. It has their names, with commas between them.
const annotationServices = KeyPrefix + "services"

// A DNSConfigPolicy is a MutatingAdmissionPolicy from podptr's chart or manifests. It gives new members a dnsConfig that names the standalone.
type DNSConfigPolicy struct {
	Name       string
	Namespaces *metav1.LabelSelector
	services   []string // empty for all
}

// Selects reports whether the policy applies in a namespace with these labels.
func (p DNSConfigPolicy) Selects(namespaceLabels labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(p.Namespaces, &metav1.LabelSelector{}))
	return err == nil && selector.Matches(namespaceLabels)
}

// AppliesTo reports whether the policy is for the members of a Service.
func (p DNSConfigPolicy) AppliesTo(service string) bool {
	return len(p.services) == 0 || slices.Contains(p.services, service)
}

func newDNSConfigPolicy(meta metav1.ObjectMeta, namespaces *metav1.LabelSelector) DNSConfigPolicy {
	return DNSConfigPolicy{meta.Name, namespaces, strings.FieldsFunc(meta.Annotations[annotationServices], func(r rune) bool { return r == ',' })}
}

// listDNSConfigPolicies asks for v1, which came in Kubernetes 1.36, and then for v1beta1.
func (l *loader) listDNSConfigPolicies(ctx context.Context) Part[[]DNSConfigPolicy] {
	const what = "list the MutatingAdmissionPolicies"
	client, ours := l.cluster.Client, metav1.ListOptions{LabelSelector: StandaloneLabel}
	var policies []DNSConfigPolicy
	v1, err := kube.Read(ctx, what, func() (*admissionv1.MutatingAdmissionPolicyList, error) {
		return client.AdmissionregistrationV1().MutatingAdmissionPolicies().List(ctx, ours)
	})
	if err == nil {
		for _, p := range v1.Items {
			policies = append(policies, newDNSConfigPolicy(p.ObjectMeta, p.Spec.MatchConstraints.NamespaceSelector))
		}
	} else if apierrors.IsNotFound(err) {
		var beta *admissionv1beta1.MutatingAdmissionPolicyList
		beta, err = kube.Read(ctx, what, func() (*admissionv1beta1.MutatingAdmissionPolicyList, error) {
			return client.AdmissionregistrationV1beta1().MutatingAdmissionPolicies().List(ctx, ours)
		})
		if err == nil {
			for _, p := range beta.Items {
				policies = append(policies, newDNSConfigPolicy(p.ObjectMeta, p.Spec.MatchConstraints.NamespaceSelector))
			}
		}
	}
	if err == nil && len(policies) == 0 {
		return absentPart[[]DNSConfigPolicy](errors.New("no admission policy gives pods podptr"))
	}
	return partOf(l, policies, err)
}

func (l *loader) listNamespaceLabels(ctx context.Context) Part[map[string]labels.Set] {
	list, err := kube.Read(ctx, "list the namespaces", func() (*corev1.NamespaceList, error) {
		return l.cluster.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	})
	byName := map[string]labels.Set{}
	if err == nil {
		for _, namespace := range list.Items {
			byName[namespace.Name] = namespace.Labels
		}
	}
	return partOf(l, byName, err)
}

// PolicyFor returns a policy that is seen to give podptr to the new members of a Service.
func (s *Snapshot) PolicyFor(namespace, service string) (DNSConfigPolicy, bool) {
	namespaces, listed := s.NamespaceLabels.Get()
	for _, p := range s.DNSConfigPolicies.Value() {
		if listed && p.Selects(namespaces[namespace]) && p.AppliesTo(service) {
			return p, true
		}
	}
	return DNSConfigPolicy{}, false
}
