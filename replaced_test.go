package podptr

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
)

// These tests replace a StatefulSet's pod while either podptr's watch or the EndpointSlice controller lags.

func TestTheNewerSourceHasAReplacedPodsAddress(t *testing.T) {
	const before, after = "10.244.0.2", "10.244.0.7"
	answer := func(addr string) string { return "NOERROR aa 5 A " + addr + " |" }
	svc := fixture.Headless("db", "etcd")
	for name, standalone := range map[string]bool{"beside kubernetes": false, "in the standalone": true} {
		start := func(t *testing.T) (api *fakeapi.Server, with, without realBlock) {
			old := fixture.Member("db", "etcd", "etcd-0", before)
			api = fakeapi.New(fixture.Namespace("db"), svc, old, fixture.Slice(svc, old))
			return api, startBlock(t, api, blockSpec{podptr: "podptr", standalone: standalone}), startBlock(t, api, blockSpec{})
		}
		inBubble(t, name+", podptr's watch is silent", func(t *testing.T) {
			api, with, without := start(t)
			api.SetFaults(fakeapi.Faults{Watches: fakeapi.WatchStalls, Agent: pluginName})
			successor := fixture.Member("db", "etcd", "etcd-0", after)
			api.Apply(successor, fixture.Slice(svc, successor))
			synctest.Wait()
			without.want(etcd0, dns.TypeA, answer(after))
			with.want(etcd0, dns.TypeA, answer(after))
		})
		inBubble(t, name+", the controller is down", func(t *testing.T) {
			api, with, without := start(t)
			api.Apply(fixture.Member("db", "etcd", "etcd-0", after))
			synctest.Wait()
			without.want(etcd0, dns.TypeA, answer(before))
			with.want(etcd0, dns.TypeA, answer(after))

			time.Sleep(10 * time.Minute) // after which podptr no longer knows which source is newer
			with.want(etcd0, dns.TypeA, answer(before))
		})
	}
}

func TestASilentUpstreamDelaysTheStandalonesAddressesOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.attach(r.shared, noKubernetes())
		r.slowNext(time.Minute)
		if got, want := <-r.sendQuery(t.Context(), client, query(etcd0, dns.TypeA)), (result{"NOERROR aa 5 A " + peer + " |", 250 * time.Millisecond}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
		time.Sleep(time.Minute)
	})
}
