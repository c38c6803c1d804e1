package podptr

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/coredns/plugin/test"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

func unpublished(s *corev1.Service) { s.Spec.PublishNotReadyAddresses = false }

func TestPTRConfirmsForward(t *testing.T) {
	const addr = "10.244.0.2"
	const own, other = "pg-0.pg.db", "10-244-0-2.peers.db"
	stocksFirst, ownFirst := ptrTo(other, own, other), ptrTo(own, other, own)
	type changes = []func(*corev1.Service)
	for name, tc := range map[string]struct {
		stanza         string
		service        changes
		ready, inPeers bool
		want           string
	}{
		"only another Service has it": {"", changes{unpublished}, false, true, stocksFirst},
		"addresses none":              {"{ addresses none }", nil, false, true, stocksFirst},
		"family not the Service's":    {"", changes{func(s *corev1.Service) { s.Spec.IPFamilies = s.Spec.IPFamilies[1:] }}, false, true, stocksFirst},
		"ready":                       {"", changes{unpublished}, true, true, ownFirst},
		"published":                   {"", nil, false, true, ownFirst},
		"addresses all":               {"{ addresses all }", changes{unpublished}, false, true, ownFirst},
		"no Service has it":           {"", changes{unpublished}, false, false, ptrTo("pg-0.pg.db")},
		"etcd Service":                {"", changes{unpublished, fixture.ForEtcd}, false, true, ownFirst},
	} {
		inBubble(t, name, func(t *testing.T) {
			own, peers, member := fixture.With(fixture.Headless("db", "pg"), tc.service...), fixture.Headless("db", "peers"), fixture.Member("db", "pg", "pg-0", addr)
			r := newRig(t, "podptr "+tc.stanza, own, peers, member)
			if tc.ready {
				r.apply(fixture.Slice(own, member))
			}
			if tc.inPeers {
				r.apply(fixture.Slice(peers, member))
			}
			r.want(addr, dns.TypePTR, tc.want)
		})
	}
}

func TestStaleIndexYields(t *testing.T) {
	const before, after = "10.244.0.2", "10.244.0.7"
	const a = "NOERROR aa 5 A " + before + " |"
	ptr, shared := ptrTo(etcd0), ptrTo(etcd0, "etcd-1.etcd.db", etcd0)
	member := func(name, addr string) *corev1.Pod { return fixture.Member("db", "etcd", name, addr) }
	for name, tc := range map[string]struct {
		endpoints                []*corev1.Pod
		wantPTR, wantA, wantAAAA string
	}{
		"the plugin agrees":             {[]*corev1.Pod{member("etcd-0", before), member("etcd-1", after)}, ptr, a, noData},
		"the plugin knows nothing":      {nil, ptr, a, noData},
		"the name has moved":            {[]*corev1.Pod{member("etcd-0", after)}, passed, passed, passed},
		"the address is another's":      {[]*corev1.Pod{member("etcd-1", before)}, passed, passed, passed},
		"the address is shared":         {[]*corev1.Pod{member("etcd-0", before), member("etcd-1", before)}, shared, a, noData},
		"the plugin has both addresses": {[]*corev1.Pod{member("etcd-0", before), member("etcd-0", after)}, ptr, a, noData},
	} {
		inBubble(t, name, func(t *testing.T) {
			svc := fixture.Headless("db", "etcd")
			r := newRig(t, "podptr", svc, member("etcd-0", after))
			r.apply(member("etcd-0", before))
			r.apply(fixture.Slice(svc, tc.endpoints...))
			r.want(etcd0, dns.TypeA, a) // a current index has seen the name move

			r.api.SetFaults(fakeapi.Faults{Watches: fakeapi.WatchFails, Agent: pluginName})
			synctest.Wait()
			r.want(before, dns.TypePTR, tc.wantPTR)
			r.want(etcd0, dns.TypeA, tc.wantA)
			r.want(etcd0, dns.TypeAAAA, tc.wantAAAA)
		})
	}
}

func TestHandMadeEndpoint(t *testing.T) {
	for name, tc := range map[string]struct {
		handMade bool
		from     string
		want     result
	}{
		"etcd peer":                {true, peer, result{noCache, fullWait}},
		"peer's node":              {true, peerNode, result{noCache, forwarderWait}},
		"other forwarder":          {true, otherNode, result{noCache, forwarderWait}},
		"same namespace":           {true, client, result{noCache, 0}},
		"left by a pod, etcd peer": {false, peer, result{assumedAs("etcd-1.etcd.db", "10-244-7-7.legacy.web"), fullWait}},
		"left by a pod, another":   {false, client, result{noCache, fullWait}},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, _ := startingRig(t, "podptr { assume db }")
			slice := fixture.Slice(fixture.Headless("web", "legacy"), fixture.Pod("web", "gone", unassigned))
			if tc.handMade {
				slice.Endpoints[0].TargetRef = nil
			}
			r.apply(slice)
			time.Sleep(time.Second)
			r.wantWait(tc.from, unassigned, tc.want)
		})
	}
}

func TestWithoutTheKubernetesPluginAStaleIndexYieldsToTheChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.attach(r.shared, noKubernetes())
		const ours, theirs = "NOERROR aa 5 A " + peer + " |", "NOERROR ra 30 A 10.244.0.77 | 30 SOA"
		r.apply(fixture.Member("db", "etcd", "etcd-0", "10.244.0.77"), fixture.Member("db", "etcd", "etcd-0", peer))
		r.nextReplies(dns.RcodeSuccess, test.A(etcd0+" 30 IN A 10.244.0.77"))
		r.want(etcd0, dns.TypeA, ours)

		r.api.SetFaults(fakeapi.Faults{Watches: fakeapi.WatchFails, Agent: pluginName})
		synctest.Wait()
		r.want(etcd0, dns.TypeA, theirs)
		r.nextReplies(dns.RcodeSuccess, test.PTR(reverseOf(peer)+" 30 IN PTR new.example.org."))
		r.want(peer, dns.TypePTR, "NOERROR ra 30 PTR new.example.org. | 30 SOA")
		for _, rcode := range []int{dns.RcodeNameError, dns.RcodeServerFailure} {
			r.nextReplies(rcode)
			r.want(etcd0, dns.TypeA, ours)
			r.want(peer, dns.TypePTR, ptrTo("etcd-0.etcd.db"))
		}

		// The watch is back, and brings the address before it counts as healthy.
		r.nextNames(vm)
		r.api.Apply(fixture.WithAddrs(joiner, unassigned))
		r.api.SetFaults(fakeapi.Faults{})
		if got := <-r.send(t.Context(), peer, unassigned); got.reply != ptrTo("etcd-1.etcd.db", vm, "etcd-1.etcd.db") || r.shared.index.Healthy() {
			t.Errorf("got %v, with the watch healthy: %t", got, r.shared.index.Healthy())
		}
	})
}
