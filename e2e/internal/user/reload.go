package user

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// WithReload makes an edit, and waits until each replica of cluster DNS has logged the outcome of loading it,
// such as probe.ReloadComplete. A next edit must wait for that too: CoreDNS hashes imported files after it
// has loaded them, so it takes an edit that comes in between for loaded, and never loads it.
func WithReload(t *testing.T, outcome string, edit func()) {
	t.Helper()
	reloads := func(pod string) int {
		return strings.Count(Kubectl(t, "--namespace=kube-system", "logs", pod), outcome)
	}
	before := map[string]int{}
	for pod := range strings.FieldsSeq(Kubectl(t, "--namespace=kube-system", "get", "pods", "--selector=k8s-app=kube-dns", "--output=name")) {
		before[pod] = reloads(pod)
	}
	if len(before) == 0 {
		t.Fatal("cluster DNS has no pods to reload")
	}
	edit()
	rig.Check(t, lab.Await(t.Context(), "cluster DNS to reload", 2*time.Minute, func(context.Context) error {
		RefreshVolumes(t)
		for pod, count := range before {
			if reloads(pod) == count {
				return fmt.Errorf("%s has not logged %q", pod, outcome)
			}
		}
		return nil
	}))
}

// RefreshVolumes has the kubelet give the DNS pods their ConfigMaps' edits now, and not within a minute. Any change to a pod does that.
func RefreshVolumes(t *testing.T) {
	t.Helper()
	for _, selector := range []string{"k8s-app=kube-dns", "app.kubernetes.io/name=podptr"} {
		// It fails for a pod that has just gone.
		_, _ = lab.Run(t.Context(), "kubectl", "annotate", "pods", "--all-namespaces", "--selector="+selector, "--overwrite", "touched="+time.Now().String())
	}
}
