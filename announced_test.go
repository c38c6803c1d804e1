package podptr

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestWhoGetsAnAnnouncedName(t *testing.T) {
	name := assumedAs("etcd-1.etcd.db")
	for title, tc := range map[string]struct {
		stanza, from, addr string
		want               result
	}{
		"its Service's member": {"", peer, unassigned, result{name, 0}},
		"over IPv6":            {"", "fd00:1::2", "fd00:1::7", result{name, 0}},
		"without holds":        {"{ wait 0 }", peer, unassigned, result{name, 0}},
		"that member's node":   {"", peerNode, unassigned, result{name, forwarderWait}},
		"another forwarder":    {"", forwarder, unassigned, result{name, forwarderWait}},
		"its namespace":        {"", client, unassigned, result{noCache, fullWait}},
		"another pod":          {"", stranger, unassigned, result{noCache, 0}},
		"excluded":             {"{ exclude db }", forwarder, unassigned, result{passed, 0}},
	} {
		inBubble(t, title, func(t *testing.T) {
			r, joiner := startingRig(t, "podptr "+tc.stanza)
			r.apply(fixture.With(joiner, fixture.Announcing(unassigned+"/32", "fd00:1::7/128")))
			before := testutil.ToFloat64(waits[hold.Announced])
			r.wantWait(tc.from, tc.addr, tc.want)
			if counted := testutil.ToFloat64(waits[hold.Announced]) > before; counted != (tc.want.reply == name) {
				t.Errorf("counted as announced: %t", counted)
			}
			r.want("etcd-1.etcd.db.svc.cluster.local.", dns.TypeA, passed)
		})
	}
}

func TestAnAnnouncementCountsWhileItsMemberIsStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		name := assumedAs("etcd-1.etcd.db")
		time.AfterFunc(time.Second, func() { r.api.Apply(fixture.With(joiner.DeepCopy(), fixture.Announcing(unassigned))) })
		r.wantWait(peer, unassigned, result{name, time.Second})
		time.Sleep(10*time.Minute - 2*time.Second)
		r.wantWait(peer, unassigned, result{name, 0})
		time.Sleep(2 * time.Second)
		r.wantWait(forwarder, unassigned, result{passed, 0})
	})
}

func TestFalseAnnouncements(t *testing.T) {
	const liarsPeer, lie = "10.244.0.20", "liar.store.app"
	lying := func(t *testing.T, addr string) *rig {
		r, _ := startingRig(t, "podptr")
		r.apply(fixture.With(fixture.Headless("app", "store"), fixture.ForEtcd), fixture.Member("app", "store", "s-0", liarsPeer),
			fixture.With(fixture.Member("app", "store", "liar"), fixture.Announcing(addr)))
		return r
	}
	for addr, want := range map[string]string{peer: ptrTo("etcd-0.etcd.db"), stranger: passed, otherNode: passed, "10.244.255.1": passed, "10.9.0.1": passed, "192.0.2.1": passed} {
		inBubble(t, "about "+addr, func(t *testing.T) {
			r := lying(t, addr)
			for _, from := range []string{liarsPeer, forwarder} {
				if got := <-r.send(t.Context(), from, addr); got.reply != want {
					t.Errorf("from %s: got %v, want %s", from, got, want)
				}
			}
		})
	}
	inBubble(t, "about a VM", func(t *testing.T) {
		r := lying(t, unassigned)
		r.nextNames(vm)
		r.wantWait(forwarder, unassigned, result{vmName, externalPTRWait})
		r.wantWait(peer, unassigned, result{vmName, fullWait})
		r.wantWait(liarsPeer, unassigned, result{assumedAs(lie, vm), 0})
	})
	inBubble(t, "about a joiner that reports", func(t *testing.T) {
		r := lying(t, unassigned)
		r.wantWait(forwarder, unassigned, result{assumedAs(lie), forwarderWait}) // which must not end the next hold early
		r.reportAfter(time.Second, fixture.Member("db", "etcd", "etcd-1"), unassigned)
		r.wantWait(forwarder, unassigned, result{ptrTo("etcd-1.etcd.db"), time.Second})
	})
	inBubble(t, "about a joiner that announces", func(t *testing.T) {
		r := lying(t, unassigned)
		r.apply(fixture.With(fixture.Member("db", "etcd", "etcd-2"), fixture.Announcing(unassigned)))
		r.wantWait(peer, unassigned, result{assumedAs("etcd-2.etcd.db"), 0})
		r.wantWait(forwarder, unassigned, result{assumedAs("etcd-2.etcd.db", lie), forwarderWait})
	})
	inBubble(t, "by a member that is not etcd's", func(t *testing.T) {
		r := lying(t, unassigned)
		r.apply(fixture.Headless("app", "store"))
		r.wantWait(forwarder, unassigned, result{noCache, forwarderWait})
		r.wantWait(liarsPeer, unassigned, result{noCache, fullWait})
	})
}
