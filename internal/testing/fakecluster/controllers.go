package fakecluster

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// reconcile gives each Deployment new pods of its template, and starts all pods.
func (w *World) reconcile() {
	ctx, all := context.Background(), metav1.ListOptions{}
	pods, sets := w.API.CoreV1().Pods, w.API.AppsV1().ReplicaSets
	for _, pod := range must(pods("").List(ctx, all)).Items {
		if len(pod.OwnerReferences) > 0 {
			must(0, pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
		}
	}
	for _, set := range must(sets("").List(ctx, all)).Items {
		must(0, sets(set.Namespace).Delete(ctx, set.Name, metav1.DeleteOptions{}))
	}
	for _, d := range must(w.API.AppsV1().Deployments("").List(ctx, all)).Items {
		n := clusterdns.Replicas(&d)
		d.Status = appsv1.DeploymentStatus{Replicas: n, UpdatedReplicas: n, AvailableReplicas: n}
		must(w.API.AppsV1().Deployments(d.Namespace).Update(ctx, &d, metav1.UpdateOptions{}))
		child := func(name string, owner metav1.Object) metav1.ObjectMeta {
			return metav1.ObjectMeta{Name: name, Labels: d.Spec.Template.Labels, Annotations: d.Spec.Template.Annotations, OwnerReferences: []metav1.OwnerReference{{UID: owner.GetUID(), Controller: new(true)}}}
		}
		set := must(sets(d.Namespace).Create(ctx, &appsv1.ReplicaSet{ObjectMeta: child(d.Name+"-set", &d)}, metav1.CreateOptions{}))
		for i := range n {
			must(pods(d.Namespace).Create(ctx, &corev1.Pod{ObjectMeta: child(fmt.Sprint(d.Name, "-", i), set), Spec: d.Spec.Template.Spec}, metav1.CreateOptions{}))
		}
	}

	serving := 0
	for _, pod := range must(pods("").List(ctx, all)).Items {
		if pod.Namespace == "db" { // a test's own
			continue
		}
		pod.Status, pod.Spec.NodeName = podStatus(&pod), "node1"
		if slices.Contains(w.unschedulable, pod.Name) {
			pod.Status, pod.Spec.NodeName = unschedulable, ""
		}
		must(pods(pod.Namespace).Update(ctx, &pod, metav1.UpdateOptions{}))
		if (clusterdns.Replica{Pod: &pod}).Ready() && pod.Labels["k8s-app"] != "" && pod.Spec.Containers[0].Image != DeafImage {
			serving++
		}
	}
	w.History = append(w.History, serving)
}

var unschedulable = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
	{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "no node has room"},
}}

func podStatus(pod *corev1.Pod) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: "10.244.0.2"}}}
	container := corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name, Image: pod.Spec.Containers[0].Image}
	switch container.Image {
	case MissingImage:
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "not found"}
	case CrashingImage:
		container.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}
	default:
		container.Ready = true
		status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}
		if len(pod.Spec.ReadinessGates) == 0 {
			status.Conditions = append(status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
		}
	}
	status.ContainerStatuses = []corev1.ContainerStatus{container}
	return status
}
