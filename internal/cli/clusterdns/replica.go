package clusterdns

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/podptr/podptr/internal/cli/kube"
)

// Replica is one pod of cluster DNS.
type Replica struct {
	Pod     *corev1.Pod
	DNSPort int
}

// NewReplica describes pod as a replica behind svc.
func NewReplica(svc *corev1.Service, pod *corev1.Pod) Replica {
	return Replica{Pod: pod, DNSPort: DNSPort(svc, &pod.Spec)}
}

// Ready reports whether the Service sends queries to the replica.
func (r Replica) Ready() bool {
	return slices.ContainsFunc(r.Pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// ListReplicas returns the replicas behind svc by name, ready or not, without those
// that are terminating or finished.
func ListReplicas(ctx context.Context, client kubernetes.Interface, svc *corev1.Service) ([]Replica, error) {
	pods, err := listPodsBehind(ctx, client, svc)
	if err != nil {
		return nil, err
	}
	var replicas []Replica
	for i := range pods.Items {
		pod := &pods.Items[i]
		if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			replicas = append(replicas, NewReplica(svc, pod))
		}
	}
	slices.SortFunc(replicas, func(a, b Replica) int { return cmp.Compare(a.Pod.Name, b.Pod.Name) })
	return replicas, nil
}

func listPodsBehind(ctx context.Context, client kubernetes.Interface, svc *corev1.Service) (*corev1.PodList, error) {
	return kube.Read(ctx, "list the pods of Service "+svc.Namespace+"/"+svc.Name, func() (*corev1.PodList, error) {
		return client.CoreV1().Pods(svc.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(svc.Spec.Selector)})
	})
}
