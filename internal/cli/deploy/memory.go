package deploy

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// MemoryFor is the sizing rule of docs/performance.md: the memory limit, in MiB, for a cluster with so many unfinished pods.
func MemoryFor(pods int64) int64 {
	const baseMiB, perPodKiB = 96, 9
	return baseMiB + (perPodKiB*pods+1023)/1024
}

// HasMemoryFor reports whether t has no memory limit, or one that the sizing rule allows.
func (t *Target) HasMemoryFor(pods int64) bool {
	limit := t.Container().Resources.Limits.Memory()
	return limit.IsZero() || limit.Value() >= MemoryFor(pods)<<20
}

// SetMemoryFor sets t's memory limit, which it must have, by the sizing rule.
func (t *Target) SetMemoryFor(pods int64) {
	t.Container().Resources.Limits[corev1.ResourceMemory] = *resource.NewQuantity(MemoryFor(pods)<<20, resource.BinarySI)
}
