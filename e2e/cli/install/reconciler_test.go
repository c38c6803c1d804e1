package install

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podptr/podptr/e2e/internal/user"
)

// reconcileStock puts stock back to 0 replicas whenever anybody scales it up, until the test ends.
func reconcileStock(t *testing.T) {
	var reconciler sync.WaitGroup
	t.Cleanup(reconciler.Wait)
	reconciler.Go(func() {
		deployments := cluster.Client.AppsV1().Deployments("kube-system")
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if d, err := deployments.Get(ctx, "coredns", metav1.GetOptions{}); err != nil || *d.Spec.Replicas == 0 {
				continue
			}
			_, err := deployments.Patch(context.Background(), "coredns", types.MergePatchType, []byte(`{"spec": {"replicas": 0}}`), metav1.PatchOptions{FieldManager: "reconciler"})
			if err != nil {
				t.Error(err)
			}
		}
	})
}

func TestUninstallUnderAReconciler(t *testing.T) {
	fromRelease(t, "9812b20")
	step(t, "without its marks", func(t *testing.T) {
		reconcileStock(t)
		failsWithoutTrace(t, `the field manager "reconciler" has scaled Deployment coredns from 2 to 0`, "uninstall")
		wantServing(t, 2, earlierImage)
	})
	step(t, "with them", func(t *testing.T) {
		user.Kubectl(t, inSystem, "label", "deployment/coredns", "kustomize.toolkit.fluxcd.io/name=dns")
		failsWithoutTrace(t, "commit 2 replicas for Deployment coredns", "uninstall")
		user.Kubectl(t, inSystem, "label", "deployment/coredns", "kustomize.toolkit.fluxcd.io/name-")
	})
	step(t, "upgrade and removal once it has gone", func(t *testing.T) {
		succeeds(t, "status")
		if out := succeeds(t, "install", "--image", nextImage); !strings.Contains(out, "To go back: kubectl podptr install --image "+earlierImage) {
			t.Error("the way back does not name the previous image")
		}
		succeeds(t, "uninstall")
		wantServing(t, 2, stockImage)
		if now := snapshot(t); strings.Contains(now["deployment/coredns"], "podptr") || now["configmap/coredns-podptr"] != "" {
			t.Errorf("it left: %v", now)
		}
	})
}
