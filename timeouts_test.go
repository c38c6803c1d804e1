package podptr

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

// These tests show that a hold ends before its client, or the peer that waits for its client, gives up.

// setResolver gives the pod at peer, client or forwarder of a startingRig these resolver options.
func (r *rig) setResolver(addr string, options ...string) {
	pod := map[string]*corev1.Pod{
		peer:      fixture.Member("db", "etcd", "etcd-0", peer),
		client:    fixture.Pod("db", "client", client),
		forwarder: fixture.Pod("kube-system", "forwarder", forwarder),
	}[addr]
	r.apply(fixture.With(pod, fixture.ResolverOptions(options...)))
}

func TestAHoldEndsBeforeTheClientsTimeout(t *testing.T) {
	const ms = time.Millisecond
	const cloudName = "NOERROR tc ra 5 PTR " + madeUp + " | 5 SOA"
	type options = []string
	for name, tc := range map[string]struct {
		stanza, from string
		options      options
		upstream     string
		want         result
	}{
		"timeout:1":                 {"", client, options{"timeout:1"}, "", result{noCache, 900 * ms}},
		"timeout:2":                 {"", client, options{"timeout:2"}, "", result{noCache, 1800 * ms}},
		"timeout:30":                {"", client, options{"timeout:30"}, "", result{noCache, fullWait}},
		"a lower wait":              {"{ wait 1s }", client, options{"timeout:2"}, "", result{noCache, time.Second}},
		"a pod among forwarders":    {"", forwarder, options{"timeout:1"}, "", result{noCache, 900 * ms}},
		"etcd, no PTR to lose":      {"", peer, options{"timeout:2"}, "", result{truncated, fullWait}},
		"etcd, retries beyond 10 s": {"", peer, options{"timeout:2", "attempts:5"}, "", result{truncated, 1800 * ms}},
		"etcd, an external PTR":     {"", peer, options{"timeout:2"}, vm, result{vmName, 1800 * ms}},
		"etcd, a cloud's PTR":       {"", peer, options{"timeout:2"}, madeUp, result{cloudName, 1800 * ms}},
		"etcd, an assumed name":     {"{ assume db }", peer, options{"timeout:2"}, "", result{assumedAs("etcd-1.etcd.db"), 1800 * ms}},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, _ := startingRig(t, "podptr "+tc.stanza)
			r.setResolver(tc.from, tc.options...)
			if tc.upstream != "" {
				r.nextNames(tc.upstream)
			}
			r.wantWait(tc.from, unassigned, tc.want)
		})
	}
	inBubble(t, "a starting member's name", func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.setResolver(client, "timeout:1")
		if got, want := <-r.sendQuery(t.Context(), client, query(etcd1, dns.TypeA)), (result{passed, 900 * ms}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestEtcdIsHeldBrieflyForAnExternalPTRThatCannotBeItsJoiners(t *testing.T) {
	const want = "NOERROR ra 300 PTR " + vm + " | 30 SOA"
	inBubble(t, "nobody is starting", func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.api.Delete(joiner)
		synctest.Wait()
		r.nextNames(vm)
		r.wantWait(peer, unassigned, result{want, externalPTRWait})
	})
	inBubble(t, "outside the pod network", func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.nextNames(vm)
		r.wantWait(peer, "172.16.0.1", result{want, externalPTRWait})
	})
}

// A peer on a VM has no PTR, so etcd goes on to resolve each name in the peer's certificate.
func TestAllHoldsOfAPeerCheckFitIntoTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.apply(fixture.Member("db", "etcd", "etcd-2"))
		began := time.Now()
		goLookup(peer, unassigned, r)
		for i := range 3 {
			<-r.sendQuery(t.Context(), peer, query(fmt.Sprintf("etcd-%d.etcd.db.svc.cluster.local.", i), dns.TypeA))
		}
		if took := time.Since(began); took != 2*fullWait {
			t.Errorf("the check took %v, want %v", took, 2*fullWait)
		}
	})
}

func TestOneWarningForEachStartingMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		var warnings, want []string
		r.waiter.Warn = func(warning string) { warnings = append(warnings, warning) }
		lookUp := func(from, addr, wantMembers string) {
			t.Helper()
			goLookup(from, addr, r)
			if wantMembers != "" {
				want = append(want, "No pod reported the address "+addr+" within 4.5s of a lookup by etcd pod db/etcd-0. etcd may refuse these starting members: "+wantMembers)
			}
			if !slices.Equal(warnings, want) {
				t.Fatalf("after a lookup of %s from %s:\n got %q\nwant %q", addr, from, warnings, want)
			}
		}
		lookUp(client, unassigned, "")
		lookUp(peerNode, unassigned, "")
		lookUp(peer, unassigned, "etcd-1.etcd.db")
		lookUp(peer, "10.244.7.8", "")

		r.apply(fixture.With(fixture.Headless("db", "other"), fixture.ForEtcd), fixture.Member("db", "other", "other-0"))
		lookUp(peer, unassigned, "")
		second := fixture.Member("db", "etcd", "etcd-2")
		r.apply(second)
		lookUp(peer, unassigned, "etcd-2.etcd.db, etcd-1.etcd.db")

		r.api.Delete(joiner, second)
		synctest.Wait()
		lookUp(peer, "10.244.7.9", "")

		for i := range 7 {
			r.apply(fixture.Member("db", "etcd", fmt.Sprint("m", i)))
		}
		lookUp(peer, unassigned, "m6.etcd.db, m5.etcd.db, m4.etcd.db, m3.etcd.db, m2.etcd.db, and 2 more")
	})
}
