package install

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// inSystem has kubectl work in the namespace of cluster DNS.
const inSystem = "--namespace=kube-system"

// succeeds runs the plugin, and returns its output.
func succeeds(t *testing.T, args ...string) string {
	t.Helper()
	return user.Podptr(t, args...).Want(0).Output
}

// step runs a subtest, with lookups until every pod that it stopped has gone. The next step
// builds on it, so a failure ends this test.
func step(t *testing.T, name string, do func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) { lab.WithLookups(t, func() { do(t); settle(t) }) }) {
		t.FailNow()
	}
}

// restoresDNS runs do while cluster DNS is down. DNS must come back, and lose no lookup from then on.
func restoresDNS(t *testing.T, do func()) {
	t.Helper()
	rig.Check(t, lab.Await(t.Context(), "cluster DNS to be down", time.Minute, func(ctx context.Context) error {
		pods, err := cluster.Client.CoreV1().Pods("kube-system").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp != nil || lab.IsReady(&pod) || !strings.HasPrefix(pod.Name, "coredns-podptr") {
				return fmt.Errorf("pod %s may still answer", pod.Name)
			}
		}
		if lab.LookUpAPIServer() == nil {
			return errors.New("it answers")
		}
		return nil
	}))
	done := make(chan struct{})
	var client sync.WaitGroup
	client.Go(func() {
		if err := cluster.AwaitKubeDNS(t.Context()); err != nil {
			t.Error(err)
			return
		}
		lab.WithLookups(t, func() { <-done })
	})
	defer client.Wait()
	defer close(done)
	do()
}
