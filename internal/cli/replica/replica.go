// Package replica finds the pods that serve a cluster's DNS, and questions each
// of them through the API server, so that it works from outside the cluster.
package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
)

const dnsPort = 53

// ErrNoService means that a namespace has no cluster DNS Service.
var ErrNoService = errors.New("no cluster DNS Service")

// FindService returns the cluster DNS Service in namespace, which is kube-system
// if empty: the one named kube-dns, or else the one labelled so, as RKE2's is.
func FindService(ctx context.Context, client kubernetes.Interface, namespace string) (*corev1.Service, error) {
	namespace = cmp.Or(namespace, metav1.NamespaceSystem)
	services := client.CoreV1().Services(namespace)
	svc, err := services.Get(ctx, "kube-dns", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		var list *corev1.ServiceList
		if list, err = services.List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"}); err == nil {
			// Charts put the same label on a Service for metrics.
			i := slices.IndexFunc(list.Items, func(s corev1.Service) bool { return dnsServicePort(&s) != nil })
			if i < 0 {
				return nil, fmt.Errorf("%w in namespace %s: none is named kube-dns or labelled k8s-app=kube-dns", ErrNoService, namespace)
			}
			svc = &list.Items[i]
		}
	}
	if err != nil {
		return nil, fmt.Errorf("finding the cluster DNS Service: %w", err)
	}
	if len(svc.Spec.Selector) == 0 {
		return nil, fmt.Errorf("the cluster DNS Service %s/%s selects no pods", namespace, svc.Name)
	}
	return svc, nil
}

func dnsServicePort(svc *corev1.Service) *corev1.ServicePort {
	i := slices.IndexFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == dnsPort })
	if i < 0 {
		return nil
	}
	return &svc.Spec.Ports[i]
}

// DNSPort returns the port of a pod to which svc sends queries.
func DNSPort(svc *corev1.Service, pod *corev1.PodSpec) int {
	p := dnsServicePort(svc)
	switch {
	case p == nil:
		return dnsPort
	case p.TargetPort.Type == intstr.String:
		return cmp.Or(namedPort(pod, p.TargetPort.StrVal), dnsPort)
	}
	return cmp.Or(p.TargetPort.IntValue(), dnsPort)
}

func namedPort(pod *corev1.PodSpec, name string) int {
	for _, c := range pod.Containers {
		for _, p := range c.Ports {
			if p.Name == name {
				return int(p.ContainerPort)
			}
		}
	}
	return 0
}

// Replica is one pod of cluster DNS.
type Replica struct {
	Pod     *corev1.Pod
	DNSPort int
}

// New describes pod as a replica behind svc.
func New(svc *corev1.Service, pod *corev1.Pod) Replica {
	return Replica{Pod: pod, DNSPort: DNSPort(svc, &pod.Spec)}
}

// Ready reports whether the Service sends queries to the replica.
func (r Replica) Ready() bool {
	return slices.ContainsFunc(r.Pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// List returns the replicas behind svc by name, ready or not, without those
// that are terminating or finished.
func List(ctx context.Context, client kubernetes.Interface, svc *corev1.Service) ([]Replica, error) {
	pods, err := client.CoreV1().Pods(svc.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(svc.Spec.Selector)})
	if err != nil {
		return nil, fmt.Errorf("listing the cluster DNS pods: %w", err)
	}
	var replicas []Replica
	for i := range pods.Items {
		pod := &pods.Items[i]
		if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			replicas = append(replicas, New(svc, pod))
		}
	}
	slices.SortFunc(replicas, func(a, b Replica) int { return cmp.Compare(a.Pod.Name, b.Pod.Name) })
	return replicas, nil
}
