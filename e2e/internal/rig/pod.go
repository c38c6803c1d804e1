package rig

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// WithHook returns an edit that gives a pod's first container a postStart hook. The kubelet reports
// the pod's address only when the hook has ended, unless the pod has an init container.
func WithHook(command ...string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
	}
}

// WithSidecar returns an edit that gives a pod a second container. The kubelet reports the pod's address
// only when it has pulled that image, unless the pod has an init container.
func WithSidecar(image string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.Containers = append(pod.Containers, corev1.Container{Name: "sidecar", Image: image})
	}
}

// WithInitContainer returns an edit that gives a pod an init container, which runs a shell script.
func WithInitContainer(script string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.InitContainers = []corev1.Container{{Name: "init", Image: lab.BusyboxImage, Command: []string{"sh", "-c", script}}}
	}
}

// AwaitOwnAddress is [WithInitContainer] for a script that waits until a name leads to the pod.
// nslookup sends real queries, where most programs would find the pod's own name in /etc/hosts.
func AwaitOwnAddress(name string) func(*corev1.PodSpec) {
	return WithInitContainer(`until nslookup -type=a ` + name + ` | grep -qw "$(hostname -i)"; do sleep 1; done`)
}
