package synth

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/podptr/podptr/internal/testing/fixture"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Workload is three pods with a Service. Every tenth is headless, and its pods are members.
type Workload int

const (
	// Replicas is the number of pods in a workload.
	Replicas = 3

	workloadsPerNamespace = 100
	podsPerNode           = 30
)

// Headless reports whether the pods are members.
func (w Workload) Headless() bool { return w%10 == 0 }

// Published reports whether a headless Service publishes pods that are not ready, as every other one does.
func (w Workload) Published() bool { return w%20 == 0 }

// Services returns how many Services select the pods. A third of the headless workloads have three, and a sixth have two.
func (w Workload) Services() int {
	switch {
	case w%30 == 10:
		return 3
	case w%60 == 20:
		return 2
	}
	return 1
}

// Unready reports whether the pods are members that fail their readiness probe, as a sixth do. Their Service does not publish them.
func (w Workload) Unready() bool { return w%60 == 50 }

// Namespace is that of the pods and the Service.
func (w Workload) Namespace() string { return fmt.Sprint("team-", int(w)/workloadsPerNamespace) }

// Name is the Service's.
func (w Workload) Name() string { return fmt.Sprint("workload-", int(w)) }

// Addr is the address of a replica, counted from 10.128.0.0.
func (w Workload) Addr(replica int) string { return nthAddr(128, int(w)*Replicas+replica) }

// nthAddr counts n addresses on from 10.second.0.0.
func nthAddr(second byte, n int) string {
	return netip.AddrFrom4([4]byte{10, second + byte(n>>16), byte(n >> 8), byte(n)}).String() //nolint:gosec // octets
}

// Pod returns a replica of about 4 KB as protobuf, with the parts that make real pods that large.
func (w Workload) Pod(replica int, name string) *corev1.Pod {
	pod := fixture.Member(w.Namespace(), w.Name(), name, w.Addr(replica))
	if !w.Headless() {
		pod.Spec.Hostname, pod.Spec.Subdomain = "", ""
	}
	node := (int(w)*Replicas + replica) / podsPerNode
	fixture.OnNode(nthAddr(64, node))(pod)
	pod.Spec = Placed(pod.Spec)
	pod.Spec.NodeName = fmt.Sprint("node-", node)
	for _, key := range []string{"app.kubernetes.io/name", "app.kubernetes.io/instance", "controller-revision-hash", "statefulset.kubernetes.io/pod-name"} {
		pod.Labels[key] = name
	}
	pod.Annotations = map[string]string{"checksum/config": strings.Repeat("0123abcd", 8)}

	container, fields := &pod.Spec.Containers[0], []string{}
	for i := range 20 {
		env := corev1.EnvVar{Name: fmt.Sprint("SETTING_NUMBER_", i), Value: "https://" + name + ".example.org/a/path"}
		container.Env = append(container.Env, env)
		fields = append(fields, fmt.Sprintf(`"k:{\"name\":\"%s\"}":{".":{},"f:name":{},"f:value":{}}`, env.Name))
	}
	for i := range 3 {
		volume := fmt.Sprint("config-", i)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: "/etc/" + volume})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: volume}}})
	}
	now := pod.CreationTimestamp
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "kube-controller-manager", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: &now, FieldsType: "FieldsV1",
		FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:containers":{"k:{\"name\":\"main\"}":{"f:env":{` + strings.Join(fields, ",") + `}}}}}`),
	}}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now}
		if w.Unready() && (kind == corev1.ContainersReady || kind == corev1.PodReady) {
			condition.Status = corev1.ConditionFalse
		}
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: container.Name, Ready: !w.Unready(), Image: container.Image, ContainerID: "containerd://" + strings.Repeat("0123abcd", 8),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
	}}
	return pod
}

// PodName is the name that Preload gives a replica.
func (w Workload) PodName(replica int) string { return fmt.Sprint(w.Name(), "-", replica) }

func (w Workload) objects(edit func(*corev1.Pod)) (objects []Object) {
	if w%workloadsPerNamespace == 0 {
		objects = append(objects, fixture.Namespace(w.Namespace()))
	}
	pods := make([]*corev1.Pod, Replicas)
	for i := range pods {
		pods[i] = fixture.With(w.Pod(i, w.PodName(i)), edit)
		objects = append(objects, pods[i])
	}
	for _, svc := range w.services() {
		// kube-proxy skips a Service with this label. In a user namespace, it cannot load the rules of thousands.
		svc.Labels = map[string]string{"service.kubernetes.io/service-proxy-name": "none"}
		svc.Spec.Selector = map[string]string{"app": w.Name()}
		svc.Spec.PublishNotReadyAddresses = w.Published()
		svc.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
		svc.Spec.Ports = []corev1.ServicePort{{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP}}
		slice := Slice(svc, pods...)
		for i := range slice.Endpoints {
			slice.Endpoints[i].Conditions.Ready = new(!w.Unready())
		}
		if svc.Spec.ClusterIP != corev1.ClusterIPNone {
			objects = append(objects, allocation(svc))
		}
		objects = append(objects, svc, slice)
	}
	return objects
}

func (w Workload) services() []*corev1.Service {
	namespace, name, clusterIP := w.Namespace(), w.Name(), nthAddr(96, 256+int(w))
	switch {
	case w.Services() == 2:
		return []*corev1.Service{fixture.Headless(namespace, name), fixture.Service(namespace, name+"-clients", clusterIP)}
	case w.Services() == 3:
		return []*corev1.Service{
			fixture.Headless(namespace, name), fixture.Headless(namespace, name+"-discovery"), fixture.Service(namespace, name+"-clients", clusterIP),
		}
	case w.Headless():
		return []*corev1.Service{fixture.Headless(namespace, name)}
	}
	return []*corev1.Service{fixture.Service(namespace, name, clusterIP)}
}

// allocation is the record of a cluster IP. Without it, the API server would make one at start-up, and time out.
func allocation(svc *corev1.Service) *networkingv1.IPAddress {
	return &networkingv1.IPAddress{
		ObjectMeta: metav1.ObjectMeta{Name: svc.Spec.ClusterIP, CreationTimestamp: svc.CreationTimestamp, Labels: map[string]string{
			networkingv1.LabelIPAddressFamily: "IPv4", networkingv1.LabelManagedBy: "ipallocator.k8s.io",
		}},
		Spec: networkingv1.IPAddressSpec{ParentRef: &networkingv1.ParentReference{Resource: "services", Namespace: svc.Namespace, Name: svc.Name}},
	}
}

// Slice returns an EndpointSlice with a port and each endpoint's node, as the controller's have.
func Slice(svc *corev1.Service, pods ...*corev1.Pod) *discoveryv1.EndpointSlice {
	slice := fixture.Slice(svc, pods...)
	slice.Ports = []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(80)), Protocol: new(corev1.ProtocolTCP)}}
	for i, pod := range pods {
		slice.Endpoints[i].NodeName = &pod.Spec.NodeName
	}
	return slice
}

// Preload returns a lab.Options.Preload that writes the workloads of so many pods.
func Preload(pods int) func(context.Context, *clientv3.Client) error {
	return preload(pods, func(*corev1.Pod) {})
}

// Add is [Preload] for a cluster that runs. It writes one object at a time, since a client
// whose watch is cut off among the objects of one transaction never gets the rest of them.
func Add(ctx context.Context, store *clientv3.Client, pods int) error {
	for w := range Workload(pods / Replicas) {
		for _, obj := range w.objects(func(*corev1.Pod) {}) {
			if err := Put(ctx, store, obj); err != nil {
				return err
			}
		}
	}
	return nil
}

func preload(pods int, edit func(*corev1.Pod)) func(context.Context, *clientv3.Client) error {
	return func(ctx context.Context, store *clientv3.Client) error {
		var batch []Object
		for w := range Workload(pods / Replicas) {
			if batch = append(batch, w.objects(edit)...); len(batch) < 500 && int(w) < pods/Replicas-1 {
				continue
			}
			if err := Put(ctx, store, batch...); err != nil {
				return err
			}
			batch = nil
		}
		return nil
	}
}
