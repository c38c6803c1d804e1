package podptr

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

// held sends n PTR queries, the ith for addr(i), and counts those that wait.
func (r *rig) held(from string, n int, addr func(i int) string) (waiting int) {
	for i := range n {
		if len(r.send(r.tb.Context(), from, addr(i))) == 0 {
			waiting++
		}
	}
	return waiting
}

func unusedAddress(i int) string { return fmt.Sprintf("10.244.%d.%d", 8+i/256, i%256) }

func TestSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.apply(fixture.Pod("db", "third", "10.244.0.9"))
		want := func(who string, got, want int) {
			t.Helper()
			if got != want {
				t.Errorf("%s: %d wait, want %d", who, got, want)
			}
		}
		overflows := testutil.ToFloat64(waits[hold.Overflow])
		want("a forwarder, for one address", r.held(otherNode, 70, func(int) string { return unassigned }), 1+64)
		if got := testutil.ToFloat64(waits[hold.Overflow]) - overflows; got != 5 {
			t.Errorf("counted %v overflows, want 5", got)
		}
		want("the same forwarder, for others", r.held(otherNode, 400, unusedAddress), 384-65)
		want("another forwarder", r.held(unknown, 1, unusedAddress), 0)
		want("an etcd peer", r.held(peer, 70, unusedAddress), 64)
		want("a same namespace", r.held(client, 70, unusedAddress), 64)
		want("the 513th", r.held("10.244.0.9", 1, unusedAddress), 0)
		time.Sleep(fullWait)
		synctest.Wait()
		want("afterwards", r.held(peer, 70, unusedAddress), 64)
		time.Sleep(fullWait)
	})
}

// every calls f in a goroutine of its own, at this interval until the test ends.
func every(t *testing.T, interval time.Duration, f func(n int)) {
	var calls sync.WaitGroup
	calls.Go(func() {
		for n := 0; t.Context().Err() == nil; n++ {
			calls.Go(func() { f(n) })
			time.Sleep(interval)
		}
	})
	t.Cleanup(calls.Wait)
}

// wantJoins has ten members join from behind a node cache, each with an address that is this late.
func (r *rig) wantJoins(late time.Duration) {
	r.tb.Helper()
	for i := range 10 {
		time.Sleep(2017 * time.Millisecond) // in step with no other client
		joiner, addr := fixture.Member("db", "etcd", fmt.Sprint("joiner-", i)), fmt.Sprint("10.244.7.", i)
		r.apply(joiner)
		r.reportAfter(late, joiner, addr)
		if got, want := goLookup(peerNode, addr, r), (result{ptrTo(joiner.Name + ".etcd.db"), late}); got != want {
			r.tb.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestLogShipperDoesNotCrowdOutAJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		every(t, 10*time.Millisecond, func(n int) { goLookup(peerNode, unusedAddress(n), r) })
		time.Sleep(10 * time.Second)
		r.wantJoins(time.Second)
	})
}

// In a hosted control plane, the members of many etcd clusters restart together. Each redials ten times a second.
func TestRestartingMembersDoNotCrowdOutAJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		for i := range 60 {
			namespace, node := fmt.Sprint("tenant-", i), fmt.Sprint("192.168.0.", 1+i%10)
			r.apply(fixture.With(fixture.Headless(namespace, "etcd"), fixture.ForEtcd), fixture.Member(namespace, "etcd", "restarting"),
				fixture.With(fixture.Member(namespace, "etcd", "running", fmt.Sprint("10.244.1.", i)), fixture.OnNode(node)))
			every(t, 100*time.Millisecond, func(int) { goLookup(node, unusedAddress(i), r) })
		}
		time.Sleep(5 * time.Second)
		r.wantJoins(1500 * time.Millisecond)
	})
}

func TestClientsOfANameDoNotCrowdOutAJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		waiting := 0
		for i := range 600 {
			if len(r.sendQuery(t.Context(), unusedAddress(i), query("etcd-1.etcd.db.svc.cluster.local.", dns.TypeA))) == 0 {
				waiting++
			}
		}
		if waiting != 128 {
			t.Errorf("%d wait, want 128", waiting)
		}
		r.wantWait(peerNode, unassigned, result{noCache, forwarderWait})
	})
}

func TestEtcdsWithoutAJoinDoNotCrowdOutOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.apply(fixture.With(fixture.Headless("web", "store"), fixture.ForEtcd))
		overflows, waiting := testutil.ToFloat64(waits[hold.Overflow]), 0
		for i := range 10 {
			addr := fmt.Sprint("10.244.1.", i)
			r.apply(fixture.Member("web", "store", fmt.Sprint("store-", i), addr))
			waiting += r.held(addr, 64, unusedAddress)
		}
		if waiting != 128 || testutil.ToFloat64(waits[hold.Overflow]) != overflows {
			t.Errorf("%d wait, want 128, and none to count as an overflow", waiting)
		}
		r.wantWait(peer, unassigned, result{truncated, fullWait})
	})
}
