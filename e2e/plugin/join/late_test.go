package join

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/scenario"
)

// The kubelet reports a pod's address only after all of its hooks and pulls, while etcd is already
// dialling.

func onJoiners(edit func(*corev1.PodSpec)) lab.EtcdOptions {
	return lab.EtcdOptions{EditPod: func(pod *corev1.PodSpec) {
		if pod.Hostname != lab.EtcdSeed {
			edit(pod)
		}
	}}
}

func withHook(seconds float64) lab.EtcdOptions {
	return onJoiners(func(pod *corev1.PodSpec) {
		sleep := &corev1.ExecAction{Command: []string{"sleep", fmt.Sprint(seconds)}}
		pod.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: sleep}}
	})
}

// withSlowPull gives each new member a second image, which takes 15 s to pull.
func withSlowPull(t *testing.T) lab.EtcdOptions {
	return onJoiners(func(pod *corev1.PodSpec) {
		pod.Containers = append(pod.Containers, corev1.Container{Name: "sidecar", Image: slowImage(t, 15*time.Second)})
	})
}

func TestHookOf6s(t *testing.T) {
	t.Parallel()
	joinsWithHook(t, 6, 2, map[string]path{"direct": direct})
}

// It runs alone: the kubelet adds up to a second to the hook, and on a busy machine too much for a forwarder.
func TestHookOfHalfASecond(t *testing.T) {
	joinsWithHook(t, 0.5, 3, map[string]path{"node cache": nodeCache, "zone": forwardedZone})
}

func joinsWithHook(t *testing.T, seconds float64, n int, paths map[string]path) {
	for name, via := range paths {
		t.Run(name, func(t *testing.T) {
			upstream := &rig.Upstream{}
			d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)}).behind(t, via)
			d.joinInTime(t, upstream, withHook(seconds), n)
		})
	}
	t.Run("stock", func(t *testing.T) { startClusterDNS(t, lab.Corefile{}).someExit(t, withHook(seconds), 1) })
}

func TestAssumeWithASlowPull(t *testing.T) {
	t.Parallel()
	onPaths(t, map[string]path{"direct": direct, "node cache": nodeCache}, func(t *testing.T, via path) {
		d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t, "assume "+rig.Namespace(t)+"/"+lab.EtcdService)}).behind(t, via)
		d.allJoin(t, withSlowPull(t), 1)
		if rig.Metric(t, probe.Waits("assumed"), d.replicas...) == 0 {
			t.Error("no name was assumed")
		}
	})
}

// TestAlternatives has the control: where the network announces nothing, such a member is refused.
func TestAnnouncedWithASlowPull(t *testing.T) {
	t.Parallel()
	onPaths(t, map[string]path{"direct": direct, "node cache": nodeCache, "zone": forwardedZone}, func(t *testing.T, via path) {
		lab.Announce(t, rig.Namespace(t))
		d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t)}).behind(t, via)
		scenario.AllJoin(t, cluster, withNameserver(withSlowPull(t), d.addr), 2)
		if rig.Metric(t, probe.Waits("announced"), d.replicas...) == 0 {
			t.Error("no answer came from an announcement")
		}
		t.Logf("%s: %v queries were held", t.Name(), rig.Metric(t, probe.Held, d.replicas...))
	})
}

// onPaths runs a subtest for each path, side by side. They mostly wait, so together they count as one parallel test.
func onPaths(t *testing.T, paths map[string]path, test func(*testing.T, path)) {
	var all sync.WaitGroup
	for name, via := range paths {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, via) }) })
	}
	all.Wait()
}

// slowImage returns a new name for the lab's busybox image, whose first pull takes delay.
func slowImage(t *testing.T, delay time.Duration) string {
	stall := sync.OnceFunc(func() { time.Sleep(delay) })
	return rig.Publish(t, lab.BusyboxImage, func(http.ResponseWriter, *http.Request) bool { stall(); return true })
}
