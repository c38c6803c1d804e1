package podptr

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
)

// withoutAJoin has a starting member that is not etcd's, so that every client can be held too often.
func withoutAJoin(t *testing.T) *rig {
	r, _ := startingRig(t, "podptr")
	r.apply(fixture.Headless("db", "etcd"))
	return r
}

func TestUnsuccessfulHolds(t *testing.T) {
	for from, tc := range map[string]struct {
		holds int
		each  time.Duration
	}{otherNode: {3, forwarderWait}, client: {1, fullWait}} {
		inBubble(t, from, func(t *testing.T) {
			r := withoutAJoin(t)
			for range tc.holds {
				r.wantWait(from, unassigned, result{noCache, tc.each})
			}
			lastHold := time.Now()
			r.wantWait(from, unassigned, result{noCache, 0})
			r.wantWait(from, "10.244.7.8", result{noCache, tc.each})
			r.wantWait(unknown, unassigned, result{noCache, forwarderWait})

			// A start that is nothing to either client keeps somebody starting.
			time.Sleep(time.Until(lastHold.Add(10*time.Minute - time.Second)))
			r.apply(fixture.Headless("db", "cache"), fixture.Member("db", "cache", "cache-0"))
			r.wantWait(from, unassigned, result{noCache, 0})
			time.Sleep(time.Second)
			r.wantWait(from, unassigned, result{noCache, tc.each})
		})
	}
}

func TestOverlappingHoldsCountOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withoutAJoin(t)
		var last <-chan result
		for range 10 {
			last = r.send(t.Context(), otherNode, unassigned)
			time.Sleep(100 * time.Millisecond)
		}
		<-last
		r.wantWait(otherNode, unassigned, result{noCache, forwarderWait})
		r.wantWait(otherNode, unassigned, result{noCache, forwarderWait})
		r.wantWait(otherNode, unassigned, result{noCache, 0})
	})
}

func TestWhatClearsTheHistory(t *testing.T) {
	const cacheMember, cacheNode = "10.244.0.9", "192.168.0.9"
	etcdStarts := func(*corev1.Pod) *corev1.Pod { return fixture.Member("db", "etcd", "etcd-2") }
	cacheStarts := func(*corev1.Pod) *corev1.Pod { return fixture.Member("db", "cache", "cache-1") }
	for name, tc := range map[string]struct {
		from  string
		event func(stuck *corev1.Pod) *corev1.Pod
		want  time.Duration
	}{
		"forwarder, an etcd member starts":  {forwarder, etcdStarts, forwarderWait},
		"forwarder, another member starts":  {forwarder, cacheStarts, 0},
		"node, a member like its own":       {cacheNode, cacheStarts, forwarderWait},
		"member, one of its Service starts": {cacheMember, cacheStarts, fullWait},
		"member, an etcd member starts":     {cacheMember, etcdStarts, 0},
		"the stuck member is updated": {forwarder, func(p *corev1.Pod) *corev1.Pod {
			return fixture.With(p, fixture.OnNode(otherNode))
		}, 0},
		"the stuck member is replaced": {forwarder, func(*corev1.Pod) *corev1.Pod { return fixture.Member("db", "etcd", "etcd-1") }, forwarderWait},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, stuck := startingRig(t, "podptr")
			r.api.Delete(fixture.Member("db", "etcd", "etcd-0")) // so that no etcd Service has a joiner
			r.apply(fixture.Headless("db", "cache"), fixture.With(fixture.Member("db", "cache", "cache-0", cacheMember), fixture.OnNode(cacheNode)))
			for range 3 {
				<-r.send(t.Context(), tc.from, unassigned)
			}
			r.wantWait(tc.from, unassigned, result{noCache, 0})
			r.apply(tc.event(stuck))
			r.wantWait(tc.from, unassigned, result{noCache, tc.want})
		})
	}
}

func TestEarlierQuestionsAboutAJoinersAddressDoNotCostItsJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		for range 3 {
			<-r.send(t.Context(), forwarder, unassigned)
		}
		joiner := fixture.Member("db", "etcd", "etcd-2")
		r.apply(joiner)
		r.reportAfter(time.Second, joiner, unassigned)
		r.wantWait(forwarder, unassigned, result{ptrTo("etcd-2.etcd.db"), time.Second})
	})
}

func TestClientsAreStillHeldWhileEtcdHasAJoiner(t *testing.T) {
	for from, replies := range map[string][]result{
		peer:   {{truncated, fullWait}, {noCache, fullWait}, {noCache, fullWait}},
		tunnel: slices.Repeat([]result{{noCache, forwarderWait}}, 5),
	} {
		inBubble(t, from, func(t *testing.T) {
			r, _ := startingRig(t, "podptr")
			for _, want := range replies {
				r.wantWait(from, unassigned, want)
			}
			r.apply(fixture.Member("db", "etcd", "etcd-2"))
			r.wantWait(from, unassigned, replies[0])
		})
	}
}

func TestAPodThatAsksAgainIsNotHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		first := r.send(t.Context(), client, unassigned)
		time.Sleep(time.Second) // its timeout
		r.wantWait(client, unassigned, result{noCache, 0})
		<-first
	})
}
