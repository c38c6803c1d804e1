package podptr

import (
	"fmt"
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

func TestPlaces(t *testing.T) {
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
		want("a relay, for one address", r.held(otherNode, 70, func(int) string { return free }), 64)
		if got := testutil.ToFloat64(waits[hold.Overflow]) - overflows; got != 6 {
			t.Errorf("counted %v overflows, want 6", got)
		}
		want("the same relay, for others", r.held(otherNode, 400, unusedAddress), 384-64)
		want("another relay", r.held(unknown, 1, unusedAddress), 0)
		want("a fellow", r.held(peer, 70, unusedAddress), 64)
		want("a neighbour", r.held(client, 70, unusedAddress), 64)
		want("the 513th", r.held("10.244.0.9", 1, unusedAddress), 0)
		time.Sleep(fullWait)
		synctest.Wait()
		want("afterwards", r.held(peer, 70, unusedAddress), 64)
		time.Sleep(fullWait)
	})
}

func TestLogShipperDoesNotCrowdOutAJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		for i := range 500 { // 100 a second, behind the fellow's node cache
			r.send(t.Context(), peerNode, unusedAddress(i))
			time.Sleep(10 * time.Millisecond)
		}
		r.reportAfter(time.Second, joiner, free)
		r.wantWait(peerNode, free, result{ptrTo("etcd-1.etcd.db"), time.Second})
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
		r.wantWait(peerNode, free, result{noReply, forwarderWait})
	})
}
