package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/membership"
)

// A Target is the object that the command line names: a Service, or a StatefulSet.
type Target struct {
	name        string
	statefulSet bool
}

// ParseTarget reads NAME, service/NAME or statefulset/NAME.
func ParseTarget(arg string) (Target, error) {
	kind, name, ok := strings.Cut(arg, "/")
	if !ok {
		kind, name = "service", arg
	}
	if name == "" {
		return Target{}, errors.New("the name is empty")
	}
	switch strings.TrimSuffix(strings.ToLower(kind), ".apps") {
	case "svc", "service", "services":
		return Target{name: name}, nil
	case "sts", "statefulset", "statefulsets":
		return Target{name: name, statefulSet: true}, nil
	}
	return Target{}, fmt.Errorf("%q is no Service or StatefulSet: name etcd's headless Service, and its namespace with -n", arg)
}

// Service returns the Service that names the target's pods.
func (t Target) Service(ctx context.Context, client kubernetes.Interface, namespace string) (*corev1.Service, error) {
	if !t.statefulSet {
		return FindService(ctx, client, namespace, t.name)
	}
	set, err := getStatefulSet(ctx, client, namespace, t.name)
	if err != nil {
		return nil, err
	}
	if set.Spec.ServiceName == "" {
		return nil, fmt.Errorf("StatefulSet %s has no serviceName, so its pods get no names in DNS", t.name)
	}
	service, err := FindService(ctx, client, namespace, set.Spec.ServiceName)
	if err != nil {
		return nil, fmt.Errorf("the serviceName of StatefulSet %s: %w", t.name, err)
	}
	return service, nil
}

func getStatefulSet(ctx context.Context, client kubernetes.Interface, namespace, name string) (*appsv1.StatefulSet, error) {
	return kube.Read(ctx, "read StatefulSet "+namespace+"/"+name, func() (*appsv1.StatefulSet, error) {
		return client.AppsV1().StatefulSets(namespace).Get(ctx, name, metav1.GetOptions{})
	})
}

// A noServiceError says that a Service is known not to exist.
type noServiceError struct{ error }

// FindService returns a Service, or an error that lists the likely ones.
func FindService(ctx context.Context, client kubernetes.Interface, namespace, name string) (*corev1.Service, error) {
	services := client.CoreV1().Services(namespace)
	service, err := kube.Read(ctx, "read Service "+namespace+"/"+name, func() (*corev1.Service, error) { return services.Get(ctx, name, metav1.GetOptions{}) })
	switch {
	case err == nil:
		return service, nil
	case !apierrors.IsNotFound(err):
		return nil, err
	}
	hint := "choose another namespace with -n"
	if list, err := services.List(ctx, metav1.ListOptions{}); err == nil {
		var headless []string
		for _, s := range list.Items {
			if s.Spec.ClusterIP == corev1.ClusterIPNone {
				headless = append(headless, s.Name)
			}
		}
		if len(headless) > 0 {
			hint = "its headless Services are " + strings.Join(headless, ", ")
		}
	}
	return nil, noServiceError{fmt.Errorf("namespace %s has no Service %q; %s", namespace, name, hint)}
}

// FindEtcdServices returns those of a namespace, or of all, by namespace and name.
func (r *Reader) FindEtcdServices(ctx context.Context, namespace string) ([]*corev1.Service, error) {
	services, err := kube.Read(ctx, "list the Services", func() (*corev1.ServiceList, error) {
		return r.cluster.Client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return nil, err
	}
	candidates := map[string][]*corev1.Service{} // by namespace
	for i := range services.Items {
		if svc := &services.Items[i]; svc.Spec.ClusterIP == corev1.ClusterIPNone || membership.ServiceHasEtcdPort(svc) {
			candidates[svc.Namespace] = append(candidates[svc.Namespace], svc)
		}
	}
	var found []*corev1.Service
	for namespace, services := range candidates {
		pods, err := r.listPods(ctx, namespace, "")
		if err != nil {
			return nil, err
		}
		if etcds := etcdServices(services, pods); len(etcds) > 0 {
			found, r.namespacePods[namespace] = append(found, etcds...), pods
		}
	}
	slices.SortFunc(found, func(a, b *corev1.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return found, nil
}

// etcdServices chooses, in one namespace, the Services that have etcd's peer port or whose members
// declare it. One that only selects the members of another, as a Service for clients does, is left out.
func etcdServices(services []*corev1.Service, pods []corev1.Pod) []*corev1.Service {
	isEtcd := func(svc *corev1.Service) bool {
		return membership.ServiceHasEtcdPort(svc) || slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Spec.Subdomain == svc.Name && membership.PodHasEtcdPort(&pod)
		})
	}
	services = slices.DeleteFunc(services, func(svc *corev1.Service) bool { return !isEtcd(svc) })
	return slices.DeleteFunc(slices.Clone(services), func(svc *corev1.Service) bool {
		return slices.ContainsFunc(services, func(other *corev1.Service) bool { return other != svc && other.Name == namingService(svc, pods) })
	})
}

// namingService returns the name of svc, unless its pods have only other Services as their subdomain. Then it is one of those.
func namingService(svc *corev1.Service, pods []corev1.Pod) string {
	var subdomains []string
	for i := range pods {
		if pod := &pods[i]; pod.Spec.Subdomain != "" && BelongsTo(pod, svc) {
			subdomains = append(subdomains, pod.Spec.Subdomain)
		}
	}
	if len(subdomains) == 0 || slices.Contains(subdomains, svc.Name) {
		return svc.Name
	}
	return subdomains[0]
}
