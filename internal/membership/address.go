package membership

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// MaxStart is how long a member without an address counts as starting. It covers a slow image
// pull, and keeps a pod that is stuck for good from delaying queries for good.
const MaxStart = 10 * time.Minute

// OnLostNode reports whether the node controller has marked pod as not ready, after which its addresses
// may be anybody's. The kubelet would have given a reason, and the controller leaves ContainersReady alone.
func OnLostNode(pod *corev1.Pod) bool {
	var unexplained, containersReady bool
	for _, c := range pod.Status.Conditions {
		switch c.Type {
		case corev1.PodReady:
			unexplained = c.Status == corev1.ConditionFalse && c.Reason == ""
		case corev1.ContainersReady:
			containersReady = c.Status == corev1.ConditionTrue
		}
	}
	return unexplained && containersReady
}

// HasOwnNode reports whether pod's hostIP is its own address and no node's, as on EKS Fargate.
// A pod that is starting there shows only its hostIP, so the node's name counts too.
func HasOwnNode(pod *corev1.Pod) bool {
	return !pod.Spec.HostNetwork &&
		(strings.HasPrefix(pod.Spec.NodeName, "fargate-") || slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: pod.Status.HostIP}))
}
