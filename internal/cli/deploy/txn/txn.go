// Package txn locks, writes, waits for and rolls back what the install command leaves in a cluster.
//
// The original Deployment and ConfigMap are copied. The original's pod template and
// Corefile are never edited, so its pods can always start, and kubeadm finds what it expects.
// Both Deployments' pods stand behind the one Service, and neither is scaled down before the
// other's pods answer.
//
// A standalone has a Service of its own, and no original beside it. The same steps and rules apply.
package txn

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
)

// A site is the namespace that an installation is in.
type site struct {
	kube.Cluster
	namespace string
	logf      func(format string, args ...any)
}

func (c site) read(ctx context.Context, svc *corev1.Service) (*clusterdns.Objects, error) {
	return clusterdns.ReadObjects(ctx, c.Client, c.namespace, svc)
}

func (c site) deployments() appsv1client.DeploymentInterface {
	return c.Client.AppsV1().Deployments(c.namespace)
}

func (c site) configMaps() corev1client.ConfigMapInterface {
	return c.Client.CoreV1().ConfigMaps(c.namespace)
}
func (c site) pods() corev1client.PodInterface { return c.Client.CoreV1().Pods(c.namespace) }
func (c site) services() corev1client.ServiceInterface {
	return c.Client.CoreV1().Services(c.namespace)
}
