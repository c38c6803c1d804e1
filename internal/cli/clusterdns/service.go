package clusterdns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
)

const dnsPort = 53

// The ways in which a search for cluster DNS comes to nothing.
var (
	ErrNoService       = errors.New("found no Service of cluster DNS")
	ErrSeveralServices = errors.New("cannot tell which Service is cluster DNS")
)

// Where is what the user has said about the place of a DNS Service. Either field may be empty.
type Where struct{ Namespace, Service string }

// FindService returns the cluster DNS Service. With a name, it is that one, in the namespace or else in
// kube-system. Without, it is searched for in the namespace or, if that is empty, in the whole cluster.
func FindService(ctx context.Context, client kubernetes.Interface, where Where) (*corev1.Service, error) {
	svc, err := client.CoreV1().Services(cmp.Or(where.Namespace, metav1.NamespaceSystem)).Get(ctx, cmp.Or(where.Service, "kube-dns"), metav1.GetOptions{})
	switch {
	case where.Service == "" && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
		return search(ctx, client, where.Namespace)
	case err != nil:
		return nil, fmt.Errorf("finding the cluster DNS Service: %w", err)
	case len(svc.Spec.Selector) == 0:
		return nil, fmt.Errorf("%w: Service %s/%s selects no pods", ErrNoService, svc.Namespace, svc.Name)
	case where.Service != "" && dnsServicePort(svc) == nil:
		return nil, fmt.Errorf("the Service %s/%s has no port %d, so it is not cluster DNS", svc.Namespace, svc.Name, dnsPort)
	}
	return svc, nil
}

// search prefers a Service that is marked as cluster DNS to one that merely has its port,
// and kube-system to other namespaces.
func search(ctx context.Context, client kubernetes.Interface, namespace string) (*corev1.Service, error) {
	home := cmp.Or(namespace, metav1.NamespaceSystem)
	near, err := listDNSServices(ctx, client, home)
	if err != nil {
		return nil, err
	}
	if namespace == "" {
		near = slices.DeleteFunc(near, func(svc corev1.Service) bool { return IsStandalone(&svc) })
	}
	found, where := bestMarked(near), "namespace "+home
	if len(found) == 0 && namespace == "" {
		switch all, err := listDNSServices(ctx, client, metav1.NamespaceAll); {
		case err == nil:
			found, where = bestMarked(all), where+", and none elsewhere is marked as cluster DNS"
		case !apierrors.IsForbidden(err):
			return nil, err
		}
	}
	if len(found) == 0 {
		found = near
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: none serves port %d in %s", ErrNoService, dnsPort, where)
	}
	// Several Services may stand before the same pods, as NodeLocal DNSCache's upstream does. That one may select by fewer labels.
	best := slices.MaxFunc(found, func(a, b corev1.Service) int { return len(a.Spec.Selector) - len(b.Spec.Selector) })
	var names []string
	samePods := true
	for _, svc := range found {
		names = append(names, svc.Namespace+"/"+svc.Name)
		samePods = samePods && svc.Namespace == best.Namespace && labels.SelectorFromSet(svc.Spec.Selector).Matches(labels.Set(best.Spec.Selector))
	}
	if !samePods {
		return nil, fmt.Errorf("%w: it could be %s", ErrSeveralServices, strings.Join(names, " or "))
	}
	return &best, nil
}

func listDNSServices(ctx context.Context, client kubernetes.Interface, namespace string) ([]corev1.Service, error) {
	list, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("finding the cluster DNS Service: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(svc corev1.Service) bool { return !servesDNS(&svc) }), nil
}

// servesDNS reports whether a resolv.conf could name svc, and it has pods.
func servesDNS(svc *corev1.Service) bool {
	return dnsServicePort(svc) != nil && len(svc.Spec.Selector) > 0 && svc.Spec.ClusterIP != corev1.ClusterIPNone
}

// marks are the signs of cluster DNS, surest first.
var marks = []func(*corev1.Service) bool{
	func(s *corev1.Service) bool { return s.Namespace == "openshift-dns" && s.Name == "dns-default" },
	func(s *corev1.Service) bool { return s.Labels["k8s-app"] == "kube-dns" }, // RKE2
	func(s *corev1.Service) bool { return s.Labels["k8s-app"] == "coredns" },  // the Helm chart, kubespray
	func(s *corev1.Service) bool { return s.Labels["kubernetes.io/cluster-service"] == "true" },
	func(s *corev1.Service) bool { return s.Namespace == metav1.NamespaceSystem && s.Name == "coredns" },
}

// bestMarked returns the Services that have the surest mark that any has.
func bestMarked(services []corev1.Service) []corev1.Service {
	for _, marked := range marks {
		if found := slices.DeleteFunc(slices.Clone(services), func(s corev1.Service) bool { return !marked(&s) }); len(found) > 0 {
			return found
		}
	}
	return nil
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

// StandaloneName is that of the namespace, and of each object, of the standalone that install makes.
const StandaloneName = "podptr"

// StandaloneLabel is on the objects of every standalone, whether a command, Helm or the manifests made them.
const StandaloneLabel = standaloneKey + "=" + StandaloneName

const standaloneKey = "app.kubernetes.io/name"

// IsStandalone reports whether svc is that of a podptr beside cluster DNS.
func IsStandalone(svc *corev1.Service) bool {
	return svc.Labels[standaloneKey] == StandaloneName && servesDNS(svc)
}

// findStandalone returns a standalone's Service, or nil if the user can see none.
func findStandalone(ctx context.Context, client kubernetes.Interface) *corev1.Service {
	for _, namespace := range []string{StandaloneName, metav1.NamespaceAll} {
		list, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{LabelSelector: StandaloneLabel})
		if err != nil {
			continue
		}
		if i := slices.IndexFunc(list.Items, func(svc corev1.Service) bool { return IsStandalone(&svc) }); i >= 0 {
			return &list.Items[i]
		}
	}
	return nil
}
