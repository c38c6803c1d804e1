// Package membership holds the rule that makes a pod a member of a headless Service.
//
// It mirrors ShouldSetHostname and ShouldPodBeInEndpoints of the EndpointSlice controller,
// except that readiness plays no part, the Service must be headless, and the pod must not be
// on the host network, where a PTR would rename the node for everybody.
package membership

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Reason says why a pod is no member. Its text completes "the pod is no member: ".
type Reason string

// The results of Check.
const (
	Member           Reason = ""
	Finished         Reason = "it has finished"
	HostNetwork      Reason = "it is on the host network"
	NoHostname       Reason = "it has no spec.hostname"
	NoSubdomain      Reason = "it has no spec.subdomain"
	BadName          Reason = "its hostname, subdomain or namespace is no DNS label"
	OtherSubdomain   Reason = "its spec.subdomain does not name the Service"
	NotHeadless      Reason = "the Service is not headless"
	NoSelector       Reason = "the Service has no selector"
	SelectorMismatch Reason = "the Service's selector does not match its labels"
)

// tolerateUnready preceded publishNotReadyAddresses. Kubernetes has ignored it since 1.24,
// but coreos/etcd-operator sets nothing else.
const tolerateUnready = "service.alpha.kubernetes.io/tolerate-unready-endpoints"

// Check returns Member if pod is a member of svc, and otherwise the first reason why not.
func Check(pod *corev1.Pod, svc *corev1.Service) Reason {
	if r := OfPod(pod); r != Member {
		return r
	}
	if pod.Namespace != svc.Namespace || pod.Spec.Subdomain != svc.Name {
		return OtherSubdomain
	}
	if r := OfService(svc); r != Member {
		return r
	}
	if !labels.SelectorFromValidatedSet(svc.Spec.Selector).Matches(labels.Set(pod.Labels)) {
		return SelectorMismatch
	}
	return Member
}

// OfPod is the part of Check that needs no Service.
func OfPod(pod *corev1.Pod) Reason {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return Finished
	case pod.Spec.HostNetwork:
		return HostNetwork
	case pod.Spec.Hostname == "":
		return NoHostname
	case pod.Spec.Subdomain == "":
		return NoSubdomain
	}
	for _, label := range []string{pod.Spec.Hostname, pod.Spec.Subdomain, pod.Namespace} {
		if len(validation.IsDNS1123Label(label)) > 0 {
			return BadName
		}
	}
	return Member
}

// OfService is the part of Check that needs no pod.
func OfService(svc *corev1.Service) Reason {
	switch {
	case svc.Spec.ClusterIP != corev1.ClusterIPNone || svc.Spec.Type == corev1.ServiceTypeExternalName:
		return NotHeadless
	case len(svc.Spec.Selector) == 0:
		return NoSelector
	}
	return Member
}

// Publishes reports whether svc asks for its members' names to resolve before they are ready.
func Publishes(svc *corev1.Service) bool {
	if svc.Spec.PublishNotReadyAddresses {
		return true
	}
	value, ok := svc.Annotations[tolerateUnready]
	if !ok {
		return false
	}
	tolerate, err := strconv.ParseBool(value)
	return err == nil && tolerate
}
