package join

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/rig"
)

// The kubelet reports a pod's address only after all of its hooks and pulls, while etcd is already
// dialling. The hooks here leave a second or two of the time that a resolver can be kept asking,
// so their tests run alone.

func onJoiners(edit func(*corev1.PodSpec)) lab.EtcdOptions {
	return lab.EtcdOptions{EditPod: func(pod *corev1.PodSpec) {
		if pod.Hostname != lab.EtcdSeed {
			edit(pod)
		}
	}}
}

func withHook(seconds int) lab.EtcdOptions {
	return onJoiners(func(pod *corev1.PodSpec) {
		sleep := &corev1.ExecAction{Command: []string{"sleep", fmt.Sprint(seconds)}}
		pod.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: sleep}}
	})
}

func TestHookOf6s(t *testing.T) {
	t.Run("podptr", func(t *testing.T) {
		startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t)}).allJoin(t, withHook(6), 2)
	})
	t.Run("stock", func(t *testing.T) { startClusterDNS(t, lab.Corefile{}).someExit(t, withHook(6), 1) })
}

func TestHookOf2sBehindANodeCache(t *testing.T) {
	t.Run("podptr", func(t *testing.T) {
		startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t)}).behindNodeCache(t).allJoin(t, withHook(2), 2)
	})
	t.Run("stock", func(t *testing.T) {
		startClusterDNS(t, lab.Corefile{}).behindNodeCache(t).someExit(t, withHook(2), 1)
	})
}

func TestAssumeWithASlowPull(t *testing.T) {
	t.Parallel()
	for name, nodeCache := range map[string]bool{"direct": false, "node cache": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t, "assume "+rig.Namespace(t)+"/"+lab.EtcdService)})
			if nodeCache {
				d = d.behindNodeCache(t)
			}
			sidecar := corev1.Container{Name: "sidecar", Image: slowImage(t, 15*time.Second)}
			d.allJoin(t, onJoiners(func(pod *corev1.PodSpec) { pod.Containers = append(pod.Containers, sidecar) }), 1)
			if rig.Metric(t, probe.Waits("assumed"), d.replicas...) == 0 {
				t.Error("no name was assumed")
			}
		})
	}
}
