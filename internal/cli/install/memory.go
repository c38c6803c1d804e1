package install

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/installation"
)

// The sizing rule of docs/performance.md, in bytes.
const (
	memoryBase   = 96 << 20
	memoryPerPod = 9 << 10
)

func checkMemory(p *installation.Plan, container *corev1.Container) error {
	limit, needed := container.Resources.Limits.Memory(), memoryBase+memoryPerPod*p.Pods
	if limit.IsZero() || limit.Value() >= needed {
		return nil
	}
	target := cmp.Or(p.Deployment, p.Stock)
	mib := (needed + 1<<20 - 1) >> 20
	return fmt.Errorf("with %d pods, CoreDNS with podptr may need %dMi, and its limit is %s; raise it: kubectl -n %s set resources deployment/%s -c %s --limits=memory=%dMi",
		p.Pods, mib, limit, target.Namespace, target.Name, container.Name, mib)
}
