// Package podstatus says why a pod is not ready, in words for an error message.
package podstatus

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/kube/poll"
)

const logLines = 10

// Diagnose says why a pod's containers are not ready, or returns nil if they are. A cause that
// waiting will not cure is marked with [poll.Permanent].
func Diagnose(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, exit := s.State.Waiting, s.State.Terminated
		if waiting != nil {
			switch waiting.Reason {
			case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName":
				return poll.Permanent(pullFailure(fmt.Errorf("pod %s cannot get the image %s: %s: %s", pod.Name, s.Image, waiting.Reason, waiting.Message)))
			case "CrashLoopBackOff":
				exit = s.LastTerminationState.Terminated
			}
		}
		if exit != nil && (exit.ExitCode != 0 || pod.Status.Phase == corev1.PodSucceeded) {
			return poll.Permanent(fmt.Errorf("pod %s exited with code %d (%s)%s", pod.Name, exit.ExitCode,
				strings.TrimSpace(exit.Reason+" "+exit.Message), LogTail(ctx, client, pod, s.Name)))
		}
		if waiting != nil && waiting.Message != "" {
			return fmt.Errorf("pod %s is waiting: %s: %s", pod.Name, waiting.Reason, waiting.Message)
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return poll.Permanent(fmt.Errorf("pod %s failed: %s: %s", pod.Name, pod.Status.Reason, pod.Status.Message))
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.ContainersReady && condition.Status == corev1.ConditionTrue:
			return nil
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			return unschedulable(ctx, client, pod, condition)
		}
	}
	return fmt.Errorf("pod %s is %s and not ready%s", pod.Name, pod.Status.Phase, lastWarning(ctx, client, pod))
}

// lastWarning returns what only events tell, such as a failed mount or probe, to end a message with.
func lastWarning(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) string {
	events, err := client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(pod.UID)})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return ": " + slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}

// LogTail returns the last lines of a container's log, to end a message with, since the pod will be
// gone when the user reads it. It is empty if there is no log.
func LogTail(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, container string) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(logLines))}
	text, err := client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if err != nil || len(text) == 0 {
		return ""
	}
	return "; its log ends:\n  " + strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\n  ")
}
