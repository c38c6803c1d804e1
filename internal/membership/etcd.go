package membership

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// EtcdPeerPort is IANA's port for etcd's peers. A headless Service is taken for etcd's if it or a member declares it.
const EtcdPeerPort = 2380

// ServiceHasEtcdPort reports whether svc has etcd's peer port as a port or target port.
func ServiceHasEtcdPort(svc *corev1.Service) bool {
	return slices.ContainsFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Port == EtcdPeerPort || p.TargetPort.IntVal == EtcdPeerPort
	})
}

// PodHasEtcdPort reports whether a container of pod, or a sidecar among its init containers, declares etcd's peer port.
func PodHasEtcdPort(pod *corev1.Pod) bool {
	declares := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == EtcdPeerPort })
	}
	return slices.ContainsFunc(pod.Spec.Containers, declares) || slices.ContainsFunc(pod.Spec.InitContainers, declares)
}
