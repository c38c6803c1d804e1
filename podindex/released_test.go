package podindex

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
)

func TestReleasedAddresses(t *testing.T) {
	const before, after = "10.1.0.1", "10.1.0.2"
	etcd0 := Member{Name: "etcd-0.etcd.db"}
	member := func(addrs ...string) *corev1.Pod { return fixture.Member("db", "etcd", "etcd-0", addrs...) }
	start := func(t *testing.T) (View, driver[*corev1.Pod, *pod]) {
		ix := newIndex()
		serviceDriver(t, ix).update(fixture.Headless("db", "etcd"))
		pods := podDriver(t, ix)
		pods.update(member(before))
		return ix.View(everyService, noService), pods
	}
	for name, tc := range map[string]struct {
		event func(driver[*corev1.Pod, *pod])
		want  bool
	}{
		"deleted":                   {func(d driver[*corev1.Pod, *pod]) { d.remove(member(before)) }, true},
		"replaced during an outage": {func(d driver[*corev1.Pod, *pod]) { d.relist([]*corev1.Pod{member(after)}) }, true},
		"keeps its address":         {func(d driver[*corev1.Pod, *pod]) { d.update(member(before, "fd00::1")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				view, pods := start(t)
				tc.event(pods)
				addr := netip.MustParseAddr(before)
				if got := view.HasReleased(etcd0, addr); got != tc.want {
					t.Errorf("got %t, want %t", got, tc.want)
				}
				if view.HasReleased(Member{Name: "etcd-1.etcd.db"}, addr) {
					t.Error("the address counts as released by another name")
				}
				if time.Sleep(releaseMemory); view.HasReleased(etcd0, addr) {
					t.Errorf("the address is still remembered after %v", releaseMemory)
				}
			})
		})
	}
	t.Run("the oldest is forgotten first", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			view, pods := start(t)
			for i := range maxReleases + 1 {
				pods.update(member(nthAddr(5, i).String()))
			}
			if view.HasReleased(etcd0, netip.MustParseAddr(before)) || !view.HasReleased(etcd0, nthAddr(5, 0)) {
				t.Errorf("want exactly the latest %d addresses remembered", maxReleases)
			}
		})
	})
}
