package podptr

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/coredns/plugin/test"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
)

// The askers, and a free address near them.
const (
	peer      = "10.244.0.2"
	client    = "10.244.0.3" // no member, but in the members' namespace
	stranger  = "10.244.0.4"
	forwarder = "10.244.0.5"
	peerNode  = "192.168.0.1"
	otherNode = "192.168.0.2"
	unknown   = "203.0.113.1"
	free      = "10.244.7.7"

	peerWait  = 4 * time.Second
	relayWait = 1800 * time.Millisecond
)

// startingRig has one member that is starting.
func startingRig(t *testing.T, stanza string) (r *rig, joiner *corev1.Pod) {
	joiner = fixture.Member("db", "etcd", "etcd-1")
	return newRig(t, stanza, joiner,
		fixture.Headless("db", "etcd"),
		fixture.Service("default", "kubernetes", "10.244.255.1"),
		fixture.With(fixture.Member("db", "etcd", "etcd-0", peer, "fd00:1::2"), fixture.OnNode(peerNode)),
		fixture.Pod("db", "client", client),
		fixture.With(fixture.Pod("web", "stranger", stranger), fixture.OnNode(otherNode)),
		fixture.Pod("kube-system", "forwarder", forwarder),
	), joiner
}

func TestWhoWaits(t *testing.T) {
	for name, tc := range map[string]struct {
		stanza, from, addr string
		want               result
	}{
		"peer":                      {"", peer, free, result{noCache, peerWait}},
		"peer over IPv6":            {"", "fd00:1::2", "fd00:1:0:7::7", result{noCache, peerWait}},
		"any pod of the namespace":  {"", client, free, result{noCache, peerWait}},
		"peer, private address":     {"", peer, "100.64.0.1", result{passed, peerWait}},
		"peer, private IPv6":        {"", peer, "fd99::1", result{passed, peerWait}},
		"peer, public address":      {"", peer, "192.0.2.1", result{passed, 0}},
		"peer, a pod's address":     {"", peer, stranger, result{passed, 0}},
		"peer, a node's address":    {"", peer, otherNode, result{passed, 0}},
		"peer, a cluster IP":        {"", peer, "10.244.255.1", result{passed, 0}},
		"other pod":                 {"", stranger, free, result{noCache, 0}},
		"node":                      {"", otherNode, free, result{noCache, relayWait}},
		"forwarder":                 {"", forwarder, free, result{noCache, relayWait}},
		"unknown asker":             {"", unknown, free, result{noCache, relayWait}},
		"relay, merely private":     {"", otherNode, "10.245.0.1", result{passed, 0}},
		"listed forwarder":          {"{ forwarders web }", stranger, free, result{noCache, relayWait}},
		"default forwarders gone":   {"{ forwarders web }", forwarder, free, result{noCache, 0}},
		"forwarder beside members":  {"{ forwarders db }", client, free, result{noCache, relayWait}},
		"member beside forwarders":  {"{ forwarders db }", peer, free, result{noCache, peerWait}},
		"short wait":                {"{ wait 1s }", otherNode, free, result{noCache, time.Second}},
		"no wait":                   {"{ wait 0 }", peer, free, result{noCache, 0}},
		"excluded member":           {"{ exclude db/etcd }", otherNode, free, result{passed, 0}},
		"CIDR replaces near":        {"192.0.2.0/25", otherNode, "192.0.2.1", result{noCache, relayWait}},
		"outside the CIDR":          {"192.0.2.0/25", peer, free, result{passed, 0}},
		"CIDR replaces private":     {"192.0.2.0/25 in-addr.arpa", peer, free, result{passed, 0}},
		"CIDR of the other family":  {"fd00:1::/64 in-addr.arpa", peer, free, result{noCache, peerWait}},
		"whole family narrows none": {"in-addr.arpa ip6.arpa", otherNode, "192.0.2.1", result{passed, 0}},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, _ := startingRig(t, "podptr "+tc.stanza)
			r.wantWait(tc.from, tc.addr, tc.want)
		})
	}
}

func TestOnlyPTRQueriesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		start := time.Now()
		r.want(free, dns.TypeTXT, passed)
		r.want("etcd-1.etcd.db.svc.cluster.local.", dns.TypeA, passed)
		if waited := time.Since(start); waited != 0 {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestHowAWaitEnds(t *testing.T) {
	type scene struct {
		*rig
		joiner *corev1.Pod
		cancel func()
	}
	for name, tc := range map[string]struct {
		event   func(scene)
		want    result
		outcome outcome
	}{
		"member reports": {
			func(s scene) { s.apply(fixture.WithAddrs(s.joiner, free)) }, result{ptrTo("etcd-1.etcd.db"), time.Second}, outcomeMember,
		},
		"other pod reports": {
			func(s scene) { s.apply(fixture.Pod("web", "new", free)) }, result{passed, time.Second}, outcomeOther,
		},
		"terminating pod reports": {
			func(s scene) { s.apply(fixture.With(fixture.Pod("web", "old", free), terminating)) }, result{noCache, peerWait}, outcomeTimeout,
		},
		"member reports another address": {
			func(s scene) { s.apply(fixture.WithAddrs(s.joiner, "10.244.7.8")) }, result{passed, time.Second}, outcomeSettled,
		},
		"member changes but still starts": {
			func(s scene) { s.apply(fixture.With(s.joiner, fixture.OnNode(otherNode))) }, result{noCache, peerWait}, outcomeTimeout,
		},
		"member deleted":  {func(s scene) { s.api.Delete(s.joiner) }, result{passed, time.Second}, outcomeSettled},
		"Service deleted": {func(s scene) { s.api.Delete(fixture.Headless("db", "etcd")) }, result{passed, time.Second}, outcomeSettled},
		"only another namespace still starts": {
			func(s scene) {
				s.apply(fixture.Headless("web", "cache"), fixture.Member("web", "cache", "cache-0"))
				s.api.Delete(s.joiner)
			},
			result{noCache, time.Second}, outcomeSettled,
		},
		"request cancelled": {func(s scene) { s.cancel() }, result{noCache, time.Second}, outcomeAborted},
		"watch breaks":      {func(s scene) { s.api.SetFaults(fakeapi.Faults{Down: true}) }, result{noCache, time.Second}, outcomeAborted},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, joiner := startingRig(t, "podptr")
			before := testutil.ToFloat64(waits[tc.outcome])
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := r.send(ctx, peer, free)
			time.Sleep(time.Second)
			tc.event(scene{r, joiner, cancel})
			if got := <-done; got != tc.want {
				t.Errorf("got %v, want %v", got, tc.want)
			}
			if got := testutil.ToFloat64(waits[tc.outcome]) - before; got != 1 {
				t.Errorf("counted %v waits as %s, want 1", got, tc.outcome)
			}
		})
	}
}

func TestStartingEndsAfterTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		time.Sleep(10*time.Minute - time.Second)
		r.wantWait(peer, free, result{passed, time.Second})
		r.wantWait(peer, free, result{passed, 0})
	})
}

func TestNoWaitWhileTheWatchIsBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.api.SetFaults(fakeapi.Faults{Down: true})
		synctest.Wait()
		r.wantWait(peer, free, result{noCache, 0})
		r.wantWait(peer, peer, result{ptrTo("etcd-0.etcd.db"), 0})
		r.api.SetFaults(fakeapi.Faults{})
		time.Sleep(5 * time.Second)
		r.wantWait(peer, free, result{noCache, peerWait})
	})
}

func TestReusedAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.apply(fixture.With(fixture.Member("db", "etcd", "old", free), terminating, func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		}))
		r.wantWait(peer, free, result{ptrTo("old.etcd.db"), 0})

		time.Sleep(time.Minute) // its grace period
		r.wantWait(peer, free, result{ptrTo("old.etcd.db"), peerWait})
		r.wantWait(free, "10.244.7.8", result{noCache, relayWait}) // who asks from there is no longer known

		done := r.send(t.Context(), peer, free)
		r.apply(fixture.WithAddrs(joiner, free))
		if got, want := <-done, (result{ptrTo("etcd-1.etcd.db"), 0}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestStrikes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		for range 3 {
			r.wantWait(otherNode, free, result{noCache, relayWait})
		}
		struck := time.Now()
		r.wantWait(otherNode, free, result{noCache, 0})
		r.wantWait(unknown, free, result{noCache, 0})
		r.wantWait(otherNode, "10.244.7.8", result{noCache, relayWait})
		r.wantWait(peerNode, free, result{noCache, relayWait})
		r.wantWait(peer, free, result{noCache, peerWait})

		time.Sleep(time.Until(struck.Add(10*time.Minute - time.Second)))
		r.apply(fixture.Member("db", "etcd", "etcd-2"))
		r.wantWait(otherNode, free, result{noCache, 0})
		time.Sleep(time.Second)
		r.wantWait(otherNode, free, result{noCache, relayWait})
	})
}

func TestStrikesAreBounded(t *testing.T) {
	l, addr := newLimits(), netip.MustParseAddr("10.0.0.0")
	for range 3 * maxStruck {
		addr = addr.Next()
		l.strike(addr)
	}
	if got := l.strikes.Len(); got != maxStruck {
		t.Errorf("remembers %d addresses, want %d", got, maxStruck)
	}
}

func TestLimitsOnWaitingQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.apply(fixture.Pod("db", "third", "10.244.0.9"))
		// held sends 70 queries from each asker and counts those that wait.
		held := func(askers ...string) (n int) {
			for _, from := range askers {
				for i := range 70 {
					if len(r.send(t.Context(), from, fmt.Sprint("10.244.8.", i))) == 0 {
						n++
					}
				}
			}
			return n
		}
		overflows := testutil.ToFloat64(waits[outcomeOverflow])
		if got := held("203.0.113.1"); got != 64 {
			t.Errorf("one asker: %d wait, want 64", got)
		}
		if got := testutil.ToFloat64(waits[outcomeOverflow]) - overflows; got != 6 {
			t.Errorf("counted %v overflows, want 6", got)
		}
		if got := 64 + held("203.0.113.2", "203.0.113.3", "203.0.113.4", "203.0.113.5", "203.0.113.6", "203.0.113.7"); got != 384 {
			t.Errorf("relays: %d wait, want 384", got)
		}
		if got := 384 + held(peer, client, "10.244.0.9"); got != 512 {
			t.Errorf("everybody: %d wait, want 512", got)
		}
		time.Sleep(peerWait)
		synctest.Wait()
		if got := held(peer); got != 64 {
			t.Errorf("afterwards: %d wait, want 64", got)
		}
		time.Sleep(peerWait)
	})
}

func TestPassedOnRepliesAreShortLived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.nextReplies(dns.RcodeSuccess, test.PTR(reverseOf(free)+" 300 IN PTR made-up.example.org."), test.PTR(reverseOf(free)+" 2 IN PTR brief.example.org."))
		r.wantWait(stranger, free, result{"NOERROR ra 5 PTR made-up.example.org. 2 PTR brief.example.org. | 5 SOA", 0})
		r.api.Delete(joiner)
		synctest.Wait()
		r.wantWait(stranger, free, result{"NOERROR ra 300 PTR made-up.example.org. 2 PTR brief.example.org. | 30 SOA", 0})
	})
	m := query(free, dns.TypePTR).SetEdns0(1232, true)
	if shortLived(m, 5); !m.IsEdns0().Do() {
		t.Error("the DO bit was lost")
	}
}
