package podptr

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

// assumedAs is the summary of an answer that guesses.
func assumedAs(names ...string) string {
	if len(names) > 1 {
		names = append(names, names[0])
	}
	return pointers(0, names...)
}

func TestAssume(t *testing.T) {
	const otherPeer = "10.244.0.20"
	// A second etcd, which is starting too and has an etcd peer of its own.
	otherEtcd := func() []fakeapi.Object {
		return []fakeapi.Object{
			fixture.With(fixture.Headless("app", "store"), fixture.ForEtcd),
			fixture.Member("app", "store", "s-0", otherPeer), fixture.Member("app", "store", "s-1"),
		}
	}
	noEtcd := func() []fakeapi.Object {
		return []fakeapi.Object{fixture.Headless("app", "store"), fixture.Member("app", "store", "s-0", otherPeer), fixture.Member("app", "store", "s-1")}
	}
	alone := func() []fakeapi.Object { return nil }
	joiner := assumedAs("etcd-1.etcd.db")
	for name, tc := range map[string]struct {
		options    string
		more       func() []fakeapi.Object
		from, addr string
		want       result
	}{
		"etcd peer":                       {"assume db/etcd", alone, peer, unassigned, result{joiner, fullWait}},
		"a pattern":                       {"assume */etcd", alone, peer, unassigned, result{joiner, fullWait}},
		"peer's node":                     {"assume db", alone, peerNode, unassigned, result{joiner, forwarderWait}},
		"other forwarder":                 {"assume db", alone, forwarder, unassigned, result{joiner, forwarderWait}},
		"same namespace":                  {"assume db", alone, client, unassigned, result{noCache, fullWait}},
		"other pod":                       {"assume db", alone, stranger, unassigned, result{noCache, 0}},
		"a pod's address":                 {"assume db", alone, peer, stranger, result{passed, 0}},
		"a node's address":                {"assume db", alone, peer, otherNode, result{passed, 0}},
		"far from the pods":               {"assume db", alone, peer, "100.64.0.1", result{passed, fullWait}},
		"another Service":                 {"assume db/other", alone, peer, unassigned, result{truncated, fullWait}},
		"excluded":                        {"assume db\n exclude db", alone, peer, unassigned, result{passed, 0}},
		"short wait":                      {"assume db\n wait 1s", alone, peer, unassigned, result{joiner, time.Second}},
		"etcd peer gets only its own":     {"assume db app", otherEtcd, peer, unassigned, result{joiner, fullWait}},
		"its node gets only its own":      {"assume db app", otherEtcd, peerNode, unassigned, result{joiner, forwarderWait}},
		"forwarder gets all":              {"assume db app", otherEtcd, forwarder, unassigned, result{assumedAs("s-1.store.app", "etcd-1.etcd.db"), forwarderWait}},
		"forwarder, one is not assumed":   {"assume db", otherEtcd, forwarder, unassigned, result{noCache, forwarderWait}},
		"etcd peer, one is not assumed":   {"assume db", otherEtcd, peer, unassigned, result{joiner, fullWait}},
		"etcd peer of the other":          {"assume db", otherEtcd, otherPeer, unassigned, result{truncated, fullWait}},
		"forwarder, the other is no etcd": {"assume db", noEtcd, forwarder, unassigned, result{joiner, forwarderWait}},
		"assume makes an etcd Service":    {"assume app/store", noEtcd, otherPeer, unassigned, result{assumedAs("s-1.store.app"), fullWait}},
		"aliases": {
			"assume db\n alias svc db", alone, peer, unassigned,
			result{assumedAs("etcd-1.etcd.db", "etcd-1.etcd.db.svc."), fullWait},
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, _ := startingRig(t, "podptr {\n"+tc.options+"\n}")
			r.apply(tc.more()...)
			r.wantWait(tc.from, tc.addr, tc.want)
		})
	}
}

func TestAssumedUntilTheTruthIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr { assume db }")
		assumed, timeouts := testutil.ToFloat64(waits[hold.Assumed]), testutil.ToFloat64(waits[hold.Timeout])
		want := assumedAs("etcd-1.etcd.db")
		r.wantWait(peer, unassigned, result{want, fullWait})
		r.wantWait(peer, unassigned, result{want, 0})
		r.wantWait(peerNode, unassigned, result{want, forwarderWait})
		r.wantWait(peer, "10.244.7.8", result{want, fullWait})
		if a, out := testutil.ToFloat64(waits[hold.Assumed])-assumed, testutil.ToFloat64(waits[hold.Timeout])-timeouts; a != 4 || out != 0 {
			t.Errorf("counted %v as assumed and %v as timeouts, want 4 and 0", a, out)
		}
		r.want("etcd-1.etcd.db.svc.cluster.local.", dns.TypeA, passed)

		r.apply(fixture.Pod("web", "new", "10.244.7.8"))
		r.wantWait(peer, "10.244.7.8", result{passed, 0})
		r.api.SetFaults(fakeapi.Faults{Down: true})
		synctest.Wait()
		r.wantWait(peer, unassigned, result{noCache, fullWait})
		r.api.SetFaults(fakeapi.Faults{})
		time.Sleep(5 * time.Second)
		r.apply(fixture.WithAddrs(joiner, "10.244.7.9"))
		r.wantWait(peer, unassigned, result{passed, 0})
	})
}

func TestAssumeTakesNoNameFromAVM(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr { assume db }")
		r.nextNames(vm)
		for range 2 {
			r.wantWait(forwarder, unassigned, result{vmName, externalPTRWait})
		}
		r.wantWait(peer, unassigned, result{assumedAs("etcd-1.etcd.db", vm), fullWait})
	})
}

func TestAssumeNamesTheLatestFive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr { assume db }")
		for i := 2; i <= 7; i++ {
			r.apply(fixture.Member("db", "etcd", fmt.Sprint("etcd-", i)))
		}
		r.wantWait(peer, unassigned, result{assumedAs("etcd-7.etcd.db", "etcd-6.etcd.db", "etcd-5.etcd.db", "etcd-4.etcd.db", "etcd-3.etcd.db"), fullWait})
	})
}

func TestAssumeDoesNotWaitForADeadUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr { assume db }")
		r.slowNext(time.Minute)
		r.wantWait(peerNode, unassigned, result{assumedAs("etcd-1.etcd.db"), forwarderWait})
		time.Sleep(time.Minute)
	})
}
