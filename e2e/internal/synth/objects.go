package synth

import (
	"context"

	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// EtcdPort makes a headless Service an etcd Service.
const EtcdPort = 2380

// Headless returns an IPv4 headless Service with one port. It selects app=name, and publishes pods that are not ready.
func Headless(namespace, name string, port int32) *corev1.Service {
	svc := fixture.Headless(namespace, name)
	svc.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	svc.Spec.Ports = []corev1.ServicePort{{Name: "peer", Port: port, Protocol: corev1.ProtocolTCP}}
	return svc
}

// Member returns a member of a [Headless] Service, with a spec that the API server accepts. Without addrs, it is starting.
func Member(namespace, service, name string, addrs ...string) *corev1.Pod {
	pod := fixture.Member(namespace, service, name, addrs...)
	pod.Spec = Placed(pod.Spec)
	return pod
}

// NodeName is that of a node without a kubelet.
const NodeName = "absent"

// Placed is the spec of a pod on [NodeName].
func Placed(spec corev1.PodSpec) corev1.PodSpec {
	spec.NodeName = NodeName
	spec.Containers = []corev1.Container{{Name: "main", Image: "lab.invalid/none:1"}}
	return spec
}

// Create makes pod through the API, and gives it its status as a kubelet would. A pod without containers is [Placed].
func Create(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	pod = pod.DeepCopy()
	pod.UID = ""
	if len(pod.Spec.Containers) == 0 {
		pod.Spec = Placed(pod.Spec)
	}
	if _, err := client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// CreateService makes svc through the API.
func CreateService(ctx context.Context, client kubernetes.Interface, svc *corev1.Service) error {
	svc = svc.DeepCopy()
	svc.UID = ""
	_, err := client.CoreV1().Services(svc.Namespace).Create(ctx, svc, metav1.CreateOptions{})
	return err
}
