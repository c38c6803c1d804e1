package installation

import (
	"context"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/manifests"
)

// sampleSize pods are enough to see which reverse zones a cluster's pods are in.
const sampleSize = 500

// sampleAddresses returns those of some pods. For a user who may only uninstall, they are the DNS pods' alone.
func (c *Cluster) sampleAddresses(ctx context.Context, svc *corev1.Service) (addrs []netip.Addr, err error) {
	replicas, err := clusterdns.ListReplicas(ctx, c.Client, svc) // also since a whole page can be host-network pods
	if err != nil {
		return nil, err
	}
	for _, r := range replicas {
		addrs = append(addrs, clusterdns.OwnAddresses(r.Pod)...)
	}
	page, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: sampleSize})
	if apierrors.IsForbidden(err) {
		return addrs, nil
	} else if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	for _, pod := range page.Items {
		addrs = append(addrs, clusterdns.OwnAddresses(&pod)...)
	}
	return addrs, nil
}

// MemoryFor is the sizing rule of docs/performance.md: the memory limit, in MiB, for a cluster with so many unfinished pods.
func MemoryFor(pods int64) int64 {
	const baseMiB, perPodKiB = 96, 9
	return baseMiB + (perPodKiB*pods+1023)/1024
}

// Size raises t's memory limit, if it has one, to what the sizing rule asks for.
func (c *Cluster) Size(ctx context.Context, t *manifests.Target) error {
	limits := t.Container().Resources.Limits
	suffices := func(pods int64) bool {
		return limits.Memory().IsZero() || limits.Memory().Value() >= MemoryFor(pods)<<20
	}

	// The API server counts the rest of a list, but not of one with a selector. So the finished pods are fetched.
	page, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return fmt.Errorf("counting pods: %w", err)
	}
	pods := int64(len(page.Items)) + ptr.Deref(page.RemainingItemCount, 0)
	for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed} {
		if suffices(pods) {
			return nil
		}
		if err := clusterdns.EachPod(ctx, c.Client, metav1.NamespaceAll, "status.phase="+string(phase), func(*corev1.Pod) { pods-- }); err != nil {
			return err
		}
	}
	if !suffices(pods) {
		c.Logf("Giving %s a memory limit of %dMi in place of %s, for the cluster's %d unfinished pods", t.Deployment.Name, MemoryFor(pods), limits.Memory(), pods)
		limits[corev1.ResourceMemory] = *resource.NewQuantity(MemoryFor(pods)<<20, resource.BinarySI)
	}
	return nil
}
