package podptr

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/coredns/core/dnsserver"

	corev1 "k8s.io/api/core/v1"
)

func TestStrikes(t *testing.T) {
	for from, tc := range map[string]struct {
		holds int
		each  time.Duration
	}{otherNode: {3, forwarderWait}, client: {1, fullWait}} {
		inBubble(t, from, func(t *testing.T) {
			r, _ := startingRig(t, "podptr")
			for range tc.holds {
				r.wantWait(from, free, result{noCache, tc.each})
			}
			struckOut := time.Now()
			r.wantWait(from, free, result{noCache, 0})
			r.wantWait(from, "10.244.7.8", result{noCache, tc.each})
			r.wantWait(unknown, free, result{noCache, forwarderWait})

			// A start that is nothing to either asker keeps somebody starting.
			time.Sleep(time.Until(struckOut.Add(10*time.Minute - time.Second)))
			r.apply(fixture.Headless("db", "cache"), fixture.Member("db", "cache", "cache-0"))
			r.wantWait(from, free, result{noCache, 0})
			time.Sleep(time.Second)
			r.wantWait(from, free, result{noCache, tc.each})
		})
	}
}

func TestOverlappingHoldsAreOneStrike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		var last <-chan result
		for range 10 {
			last = r.send(t.Context(), otherNode, free)
			time.Sleep(100 * time.Millisecond)
		}
		<-last
		r.wantWait(otherNode, free, result{noCache, forwarderWait})
		r.wantWait(otherNode, free, result{noCache, forwarderWait})
		r.wantWait(otherNode, free, result{noCache, 0})
	})
}

func TestWhatEndsStrikes(t *testing.T) {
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
			r.apply(fixture.Headless("db", "cache"), fixture.With(fixture.Member("db", "cache", "cache-0", cacheMember), fixture.OnNode(cacheNode)))
			for range 3 {
				<-r.send(t.Context(), tc.from, free)
			}
			r.wantWait(tc.from, free, result{noCache, 0})
			r.apply(tc.event(stuck))
			r.wantWait(tc.from, free, result{noCache, tc.want})
		})
	}
}

func TestEarlierQuestionsAboutAJoinersAddressDoNotCostItsJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		for range 3 {
			<-r.send(t.Context(), forwarder, free)
		}
		joiner := fixture.Member("db", "etcd", "etcd-2")
		r.apply(joiner)
		r.reportAfter(time.Second, joiner, free)
		r.wantWait(forwarder, free, result{ptrTo("etcd-2.etcd.db"), time.Second})
	})
}

// The times at which Go's resolver asks, directly and through a node cache.
var (
	directTries    = []time.Duration{0, 5 * time.Second}
	nodeCacheTries = []time.Duration{0, 2 * time.Second, 4 * time.Second, 5 * time.Second, 7 * time.Second}
)

// resolve asks at the given times until there is a reply.
func (r *rig) resolve(from, addr string, tries []time.Duration) result {
	start := time.Now()
	results := make(chan result, len(tries))
	for _, at := range tries {
		time.Sleep(time.Until(start.Add(at)))
		if synctest.Wait(); len(results) > 0 {
			break
		}
		done := r.send(r.tb.Context(), from, addr)
		go func() {
			if got := <-done; got.reply != noReply {
				results <- result{got.reply, time.Since(start)}
			}
		}()
	}
	time.Sleep(2 * fullWait)
	if len(results) == 0 {
		return result{reply: noReply}
	}
	return <-results
}

func TestLateAddress(t *testing.T) {
	const ms = time.Millisecond
	joined := ptrTo("etcd-1.etcd.db")
	for name, tc := range map[string]struct {
		stanza, from string
		tries        []time.Duration
		reported     time.Duration
		want         result
	}{
		"between two tries":        {"", peer, directTries, 4500 * ms, result{joined, 5000 * ms}},
		"after a 6 s hook":         {"", peer, directTries, 6500 * ms, result{joined, 6500 * ms}},
		"too late":                 {"", peer, directTries, 9100 * ms, result{noCache, 9000 * ms}},
		"node cache, 2 s hook":     {"", peerNode, nodeCacheTries, 2500 * ms, result{joined, 2500 * ms}},
		"node cache, last try":     {"", peerNode, nodeCacheTries, 8700 * ms, result{joined, 8700 * ms}},
		"node cache, too late":     {"", peerNode, nodeCacheTries, 9100 * ms, result{noCache, 8800 * ms}},
		"a lower wait always ends": {"{ wait 3s }", peer, directTries, 6500 * ms, result{noCache, 3000 * ms}},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, joiner := startingRig(t, "podptr "+tc.stanza)
			r.reportAfter(tc.reported, joiner, free)
			if got := r.resolve(tc.from, free, tc.tries); got != tc.want {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}

func TestRepliesAreWithheldOnlyAtFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.wantWait(peer, free, result{noReply, fullWait})
		r.wantWait(peer, free, result{noReply, fullWait}) // it ends at exactly 8 s
		r.wantWait(peer, free, result{noCache, fullWait})
		time.Sleep(time.Minute)
		r.wantWait(peer, free, result{noCache, fullWait})
		r.apply(fixture.Member("db", "etcd", "etcd-2"))
		r.wantWait(peer, free, result{noReply, fullWait})
	})
}

func TestRepliesAreWithheldForSixteenAddressesAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		withheld := func(block int) (n int) {
			var all []<-chan result
			for i := range 40 {
				all = append(all, r.send(t.Context(), peerNode, fmt.Sprintf("10.244.%d.%d", block, i)))
			}
			for _, done := range all {
				if (<-done).reply == noReply {
					n++
				}
			}
			return n
		}
		first, meanwhile := withheld(8), withheld(9)
		r.wantWait(peer, free, result{noReply, fullWait})
		if later := withheld(10); first != 16 || meanwhile != 0 || later != 16 {
			t.Errorf("got no reply for %d, then %d and later %d addresses; want 16, 0 and 16", first, meanwhile, later)
		}
	})
}

func TestOtherTransportsAlwaysGetAReply(t *testing.T) {
	for server, want := range map[string]string{"dns://:53": noReply, "https://:443": noCache, "grpc://:443": noCache} {
		inBubble(t, server, func(t *testing.T) {
			r, _ := startingRig(t, "podptr")
			ctx := context.WithValue(t.Context(), dnsserver.Key{}, &dnsserver.Server{Addr: server})
			if got := (<-r.send(ctx, peer, free)).reply; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
