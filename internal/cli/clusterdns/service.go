package clusterdns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podptr/podptr/internal/cli/kube"
)

const (
	dnsPort = 53
	// usualService is the name of cluster DNS in kube-system.
	usualService = "kube-dns"
)

// A Selection is what the user has said about the place of a DNS Service. Either field may be empty.
type Selection struct{ Namespace, Service string }

// findService returns a DNS Service. With a name, it is that one, in the namespace or else in
// kube-system. Without, it is searched for in the namespace or, if that is empty, in the whole cluster.
func (l *loader) findService(ctx context.Context, selection Selection) Part[*corev1.Service] {
	namespace, name := cmp.Or(selection.Namespace, metav1.NamespaceSystem), cmp.Or(selection.Service, usualService)
	svc, err := kube.Read(ctx, "read Service "+namespace+"/"+name, func() (*corev1.Service, error) {
		return l.cluster.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	})
	named := selection.Service != ""
	switch {
	case !named && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
		return l.search(ctx, selection.Namespace)
	case err != nil:
	case len(svc.Spec.Selector) == 0:
		err = fmt.Errorf("the Service %s/%s selects no pods", namespace, name)
	case named && dnsServicePort(svc) == nil:
		err = fmt.Errorf("the Service %s/%s has no port %d, so it is not cluster DNS", namespace, name, dnsPort)
	default:
		return presentPart(svc)
	}
	if named && !apierrors.IsForbidden(err) {
		l.fail(err)
	}
	if svc != nil {
		return absentPart[*corev1.Service](err)
	}
	return partOf(l, svc, err)
}

// search prefers a Service that is marked as cluster DNS to one that merely has its port,
// and kube-system to other namespaces.
func (l *loader) search(ctx context.Context, namespace string) Part[*corev1.Service] {
	home := cmp.Or(namespace, metav1.NamespaceSystem)
	near, err := l.listServices(ctx, home, "")
	if err != nil {
		return partOf[*corev1.Service](l, nil, err)
	}
	near = slices.DeleteFunc(near, func(svc corev1.Service) bool { return !servesDNS(&svc) || namespace == "" && IsStandalone(&svc) })
	found, where := bestMarked(near), "namespace "+home
	var elsewhereErr error
	if len(found) == 0 && namespace == "" {
		found, elsewhereErr = bestMarked(l.services().Value()), l.services().Why()
		where += ", and none elsewhere is marked as cluster DNS"
	}
	if len(found) == 0 {
		found = near
	}
	switch {
	case len(found) > 0:
		return oneOf(found)
	case elsewhereErr != nil:
		return unknownPart[*corev1.Service](elsewhereErr)
	}
	return absentPart[*corev1.Service](fmt.Errorf("found no Service of cluster DNS: none serves port %d in %s", dnsPort, where))
}

// oneOf chooses among Services that stand before the same pods, as NodeLocal DNSCache's upstream
// does, which may select by fewer labels. Between Services with different pods it cannot choose.
func oneOf(found []corev1.Service) Part[*corev1.Service] {
	best := slices.MaxFunc(found, func(a, b corev1.Service) int { return len(a.Spec.Selector) - len(b.Spec.Selector) })
	var names []string
	samePods := true
	for _, svc := range found {
		names = append(names, svc.Namespace+"/"+svc.Name)
		samePods = samePods && svc.Namespace == best.Namespace && labels.SelectorFromSet(svc.Spec.Selector).Matches(labels.Set(best.Spec.Selector))
	}
	if !samePods {
		return unknownPart[*corev1.Service](fmt.Errorf("cannot tell which Service is cluster DNS: it could be %s; name it with --service NAMESPACE/NAME", strings.Join(names, " or ")))
	}
	return presentPart(&best)
}

func (l *loader) listServices(ctx context.Context, namespace, labelSelector string) ([]corev1.Service, error) {
	where := "namespace " + namespace
	if namespace == metav1.NamespaceAll {
		where = "all namespaces"
	}
	list, err := kube.Read(ctx, "list the Services of "+where, func() (*corev1.ServiceList, error) {
		return l.cluster.Client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{LabelSelector: labelSelector})
	})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// listAllServices also records their addresses in the snapshot.
func (l *loader) listAllServices(ctx context.Context) Part[[]corev1.Service] {
	services, err := l.listServices(ctx, metav1.NamespaceAll, "")
	hasPods := map[netip.Addr]bool{}
	for i := range services {
		for _, addr := range serviceAddresses(&services[i]) {
			hasPods[addr] = len(services[i].Spec.Selector) > 0
		}
	}
	l.serviceAddrs = partOf(l, hasPods, err)
	return partOf(l, services, err)
}

func serviceAddresses(svc *corev1.Service) []netip.Addr {
	return Addresses(append(slices.Clone(svc.Spec.ClusterIPs), svc.Spec.ClusterIP)...)
}

func hasAddress(svc *corev1.Service, addrs []netip.Addr) bool {
	return slices.ContainsFunc(serviceAddresses(svc), func(addr netip.Addr) bool { return slices.Contains(addrs, addr) })
}

// Addresses returns the IP addresses among servers, which are written as in resolv.conf or for the forward plugin.
func Addresses(servers ...string) (addrs []netip.Addr) {
	for _, server := range servers {
		server = strings.TrimPrefix(server, "dns://")
		if withPort, err := netip.ParseAddrPort(server); err == nil {
			addrs = append(addrs, withPort.Addr())
		} else if addr, err := netip.ParseAddr(server); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// servesDNS reports whether a resolv.conf could name svc, and it has pods.
func servesDNS(svc *corev1.Service) bool {
	return dnsServicePort(svc) != nil && len(svc.Spec.Selector) > 0 && svc.Spec.ClusterIP != corev1.ClusterIPNone
}

// marks are the signs of cluster DNS, surest first.
var marks = []func(*corev1.Service) bool{
	func(s *corev1.Service) bool { return s.Namespace == metav1.NamespaceSystem && s.Name == usualService },
	func(s *corev1.Service) bool { return s.Namespace == "openshift-dns" && s.Name == "dns-default" },
	func(s *corev1.Service) bool { return s.Labels["k8s-app"] == "kube-dns" }, // RKE2
	func(s *corev1.Service) bool { return s.Labels["k8s-app"] == "coredns" },  // the Helm chart, kubespray
	func(s *corev1.Service) bool { return s.Labels["kubernetes.io/cluster-service"] == "true" },
	func(s *corev1.Service) bool { return s.Namespace == metav1.NamespaceSystem && s.Name == "coredns" },
}

// bestMarked returns the DNS Services that have the surest mark that any has.
func bestMarked(services []corev1.Service) []corev1.Service {
	for _, marked := range marks {
		if found := slices.DeleteFunc(slices.Clone(services), func(s corev1.Service) bool { return !servesDNS(&s) || !marked(&s) }); len(found) > 0 {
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

// findStandalone looks in install's namespace first, for a user who may list only that.
func (l *loader) findStandalone(ctx context.Context) Part[*corev1.Service] {
	var err error
	for _, namespace := range []string{StandaloneName, metav1.NamespaceAll} {
		var services []corev1.Service
		services, err = l.listServices(ctx, namespace, StandaloneLabel)
		if i := slices.IndexFunc(services, func(svc corev1.Service) bool { return IsStandalone(&svc) }); i >= 0 {
			return presentPart(&services[i])
		}
		if !apierrors.IsForbidden(err) {
			l.note(err)
		}
	}
	if err != nil {
		return partOf[*corev1.Service](l, nil, err)
	}
	return absentPart[*corev1.Service](errors.New("no Service is that of a standalone"))
}
