package podptr

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/coredns/plugin/test"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The clients, and an unassigned address near them.
const (
	peer       = "10.244.0.2" // an etcd member
	client     = "10.244.0.3" // no member, but in the members' namespace
	stranger   = "10.244.0.4"
	forwarder  = "10.244.0.5"
	peerNode   = "192.168.0.1"
	otherNode  = "192.168.0.2"
	unknown    = "203.0.113.1"
	unassigned = "10.244.7.7"

	fullWait        = 4500 * time.Millisecond
	forwarderWait   = 1800 * time.Millisecond
	externalPTRWait = 900 * time.Millisecond
)

// startingRig has one etcd member that is starting.
func startingRig(t *testing.T, stanza string) (r *rig, joiner *corev1.Pod) {
	joiner = fixture.Member("db", "etcd", "etcd-1")
	return newRig(t, stanza, joiner,
		fixture.With(fixture.Headless("db", "etcd"), fixture.ForEtcd),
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
		"etcd member":                    {"", peer, unassigned, result{truncated, fullWait}},
		"etcd member over IPv6":          {"", "fd00:1::2", "fd00:1:0:7::7", result{truncated, fullWait}},
		"same namespace":                 {"", client, unassigned, result{noCache, fullWait}},
		"same namespace, outside client": {"", client, "192.168.7.1", result{passed, 0}},
		"peer's node":                    {"", peerNode, unassigned, result{noCache, forwarderWait}},
		"peer's node, private":           {"", peerNode, "10.245.0.1", result{passed, 0}},
		"etcd member, private address":   {"", peer, "100.64.0.1", result{passed, fullWait}},
		"etcd member, private IPv6":      {"", peer, "fd99::1", result{passed, fullWait}},
		"etcd member, public address":    {"", peer, "192.0.2.1", result{passed, 0}},
		"etcd member, a pod's address":   {"", peer, stranger, result{passed, 0}},
		"etcd member, a node's address":  {"", peer, otherNode, result{passed, 0}},
		"etcd member, a cluster IP":      {"", peer, "10.244.255.1", result{passed, 0}},
		"other pod":                      {"", stranger, unassigned, result{noCache, 0}},
		"node":                           {"", otherNode, unassigned, result{noCache, forwarderWait}},
		"forwarder":                      {"", forwarder, unassigned, result{noCache, forwarderWait}},
		"unknown client":                 {"", unknown, unassigned, result{noCache, forwarderWait}},
		"forwarder, merely private":      {"", otherNode, "10.245.0.1", result{passed, 0}},
		"listed forwarder":               {"{ forwarders web }", stranger, unassigned, result{noCache, forwarderWait}},
		"default forwarders gone":        {"{ forwarders web }", forwarder, unassigned, result{noCache, 0}},
		"forwarder beside members":       {"{ forwarders db }", client, unassigned, result{noCache, forwarderWait}},
		"member beside forwarders":       {"{ forwarders db }", peer, unassigned, result{truncated, fullWait}},
		"short wait":                     {"{ wait 1s }", otherNode, unassigned, result{noCache, time.Second}},
		"longest wait":                   {"{ wait 5s }", peer, unassigned, result{truncated, fullWait}},
		"no wait":                        {"{ wait 0 }", peer, unassigned, result{noCache, 0}},
		"excluded member":                {"{ exclude db/etcd }", otherNode, unassigned, result{passed, 0}},
		"CIDR replaces near":             {"192.0.2.0/25", otherNode, "192.0.2.1", result{noCache, forwarderWait}},
		"outside the CIDR":               {"192.0.2.0/25", peer, unassigned, result{passed, 0}},
		"CIDR replaces private":          {"192.0.2.0/25 in-addr.arpa", peer, unassigned, result{passed, 0}},
		"CIDR of the other family":       {"fd00:1::/64 in-addr.arpa", peer, unassigned, result{truncated, fullWait}},
		"whole family narrows none":      {"in-addr.arpa ip6.arpa", otherNode, "192.0.2.1", result{passed, 0}},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, _ := startingRig(t, "podptr "+tc.stanza)
			r.wantWait(tc.from, tc.addr, tc.want)
		})
	}
}

func TestWhatMakesAnEtcdService(t *testing.T) {
	port := func(p corev1.ServicePort) []corev1.ServicePort { return []corev1.ServicePort{p} }
	declaring := []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 2380}}}}
	for name, tc := range map[string]struct {
		ports      []corev1.ServicePort
		containers []corev1.Container
		want       string
	}{
		"port":           {port(corev1.ServicePort{Port: 2380}), nil, truncated},
		"target port":    {port(corev1.ServicePort{Port: 80, TargetPort: intstr.FromInt32(2380)}), nil, truncated},
		"container port": {nil, declaring, truncated},
		"other port":     {port(corev1.ServicePort{Port: 2379}), nil, noCache},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, joiner := startingRig(t, "podptr")
			r.wantWait(stranger, unassigned, result{noCache, 0}) // what was worked out for this query must not outlive the change
			joiner.Spec.Containers = tc.containers
			r.apply(joiner, fixture.With(fixture.Headless("db", "etcd"), func(s *corev1.Service) { s.Spec.Ports = tc.ports }))
			r.wantWait(peer, unassigned, result{tc.want, fullWait})
		})
	}
}

func TestUnscheduledMemberDelaysNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.apply(fixture.With(joiner, func(p *corev1.Pod) { p.Spec.NodeName = "" }))
		for _, from := range []string{peerNode, otherNode, client} {
			r.wantWait(from, unassigned, result{passed, 0})
		}
	})
}

func TestAServiceHasNoJoinerUntilAMemberHasAnAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		first := fixture.Member("db", "etcd", "etcd-0")
		r.apply(first)
		for _, after := range []time.Duration{forwarderWait, forwarderWait, forwarderWait, 0} {
			r.wantWait(otherNode, unassigned, result{noCache, after})
		}
		r.apply(fixture.WithAddrs(first, peer))
		r.wantWait(otherNode, unassigned, result{noCache, forwarderWait})
	})
}

func TestWithNobodyStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.api.Delete(joiner)
		synctest.Wait()
		for _, from := range []string{client, stranger, forwarder, peerNode, unknown} {
			r.wantWait(from, unassigned, result{passed, 0})
		}
		idle, timeouts := testutil.ToFloat64(waits[hold.Idle]), testutil.ToFloat64(waits[hold.Timeout])
		r.wantWait(peer, unassigned, result{passed, fullWait})
		r.wantWait(peer, unassigned, result{passed, 0})
		r.wantWait(peer, "100.64.0.1", result{passed, 0})
		if testutil.ToFloat64(waits[hold.Idle]) != idle+1 || testutil.ToFloat64(waits[hold.Timeout]) != timeouts {
			t.Error("want one hold counted as idle, and none as a time-out")
		}
	})
}

func TestOnlyEtcdWaitsLongForAnAddressWithAnExternalPTR(t *testing.T) {
	for from, holds := range map[string][]time.Duration{
		peer: {fullWait, 0}, forwarder: {externalPTRWait, externalPTRWait}, client: {externalPTRWait, 0}, stranger: {0, 0},
	} {
		inBubble(t, from, func(t *testing.T) {
			r, _ := startingRig(t, "podptr")
			r.nextNames(vm)
			for _, after := range holds {
				r.wantWait(from, unassigned, result{vmName, after})
			}
		})
	}
	for _, name := range []string{madeUp, "gone.web.db.svc.cluster.local."} {
		inBubble(t, name, func(t *testing.T) {
			r, _ := startingRig(t, "podptr")
			r.nextNames(name)
			r.wantWait(forwarder, unassigned, result{"NOERROR ra 5 PTR " + name + " | 5 SOA", forwarderWait})
			r.wantWait(peer, unassigned, result{"NOERROR tc ra 5 PTR " + name + " | 5 SOA", fullWait})
		})
	}
}

func TestWaitForAName(t *testing.T) {
	const name = etcd1
	ask := func(r *rig, from, name string, qtype uint16) <-chan result {
		return r.sendQuery(r.tb.Context(), from, query(name, qtype))
	}
	want := func(t *testing.T, done <-chan result, want result) {
		t.Helper()
		if got := <-done; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	inBubble(t, "this replica is a moment behind", func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		const behind = 100 * time.Millisecond
		r.reportAfter(behind, joiner, unassigned)
		a, aaaa := ask(r, stranger, strings.ToUpper(name), dns.TypeA), ask(r, stranger, name, dns.TypeAAAA)
		want(t, a, result{"NOERROR aa 5 A " + unassigned + " |", behind})
		want(t, aaaa, result{noData, behind})
	})
	inBubble(t, "once for each client and start", func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		ptrTimeouts, timeouts := testutil.ToFloat64(waits[hold.Timeout]), testutil.ToFloat64(nameWaits[hold.Timeout])
		want(t, ask(r, stranger, name, dns.TypeA), result{passed, time.Second})
		want(t, ask(r, stranger, name, dns.TypeAAAA), result{passed, 0})
		want(t, ask(r, client, name, dns.TypeA), result{passed, time.Second})
		r.apply(fixture.Member("db", "etcd", "etcd-1"))
		want(t, ask(r, stranger, name, dns.TypeA), result{passed, time.Second})
		if testutil.ToFloat64(waits[hold.Timeout]) != ptrTimeouts || testutil.ToFloat64(nameWaits[hold.Timeout]) != timeouts+3 {
			t.Error("want three time-outs among the waits for names, and none among the others")
		}
	})
	inBubble(t, "the member is deleted", func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.apply(fixture.Member("db", "etcd", "etcd-2"))
		done := ask(r, stranger, name, dns.TypeA)
		r.api.Delete(joiner)
		want(t, done, result{passed, 0})
	})
	for title, tc := range map[string]struct {
		stanza, name string
		qtype        uint16
	}{
		"no such member":      {"", "etcd-2.etcd.db.svc.cluster.local.", dns.TypeA},
		"the Service":         {"", "etcd.db.svc.cluster.local.", dns.TypeA},
		"unpublished":         {"", "q-0.quiet.db.svc.cluster.local.", dns.TypeA},
		"other type":          {"", name, dns.TypeSRV},
		"other type, reverse": {"", unassigned, dns.TypeTXT},
		"addresses none":      {"{ addresses none }", name, dns.TypeA},
		"wait 0":              {"{ wait 0 }", name, dns.TypeA},
	} {
		inBubble(t, title, func(t *testing.T) {
			r, _ := startingRig(t, "podptr "+tc.stanza)
			r.apply(fixture.With(fixture.Headless("db", "quiet"), unpublished), fixture.Member("db", "quiet", "q-0"))
			want(t, ask(r, stranger, tc.name, tc.qtype), result{passed, 0})
		})
	}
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
		outcome hold.Outcome
	}{
		"member reports": {
			func(s scene) { s.apply(fixture.WithAddrs(s.joiner, unassigned)) }, result{ptrTo("etcd-1.etcd.db"), time.Second}, hold.Member,
		},
		"other pod reports": {
			func(s scene) { s.apply(fixture.Pod("web", "new", unassigned)) }, result{noCache, time.Second}, hold.Other,
		},
		"terminating pod reports": {
			func(s scene) { s.apply(fixture.With(fixture.Pod("web", "old", unassigned), terminating)) }, result{noCache, fullWait}, hold.Timeout,
		},
		"member reports another address": {
			func(s scene) { s.apply(fixture.WithAddrs(s.joiner, "10.244.7.8")) }, result{noCache, time.Second}, hold.Settled,
		},
		"member changes but still starts": {
			func(s scene) { s.apply(fixture.With(s.joiner, fixture.OnNode(otherNode))) }, result{noCache, fullWait}, hold.Timeout,
		},
		"member deleted":  {func(s scene) { s.api.Delete(s.joiner) }, result{noCache, time.Second}, hold.Settled},
		"Service deleted": {func(s scene) { s.api.Delete(fixture.Headless("db", "etcd")) }, result{noCache, time.Second}, hold.Settled},
		"only another namespace still starts": {
			func(s scene) {
				s.apply(fixture.Headless("web", "cache"), fixture.Member("web", "cache", "cache-0"))
				s.api.Delete(s.joiner)
			},
			result{noCache, time.Second}, hold.Settled,
		},
		"request cancelled": {func(s scene) { s.cancel() }, result{noCache, time.Second}, hold.Aborted},
		"server stops":      {func(s scene) { s.shared.stop() }, result{refused, time.Second}, hold.Aborted},
		"watch breaks":      {func(s scene) { s.api.SetFaults(fakeapi.Faults{Down: true}) }, result{noCache, fullWait}, hold.Timeout},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, joiner := startingRig(t, "podptr")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			r.wantWait(peer, unassigned, result{truncated, fullWait}) // a first hold would go on even with nobody starting
			before := testutil.ToFloat64(waits[tc.outcome])
			done := r.send(ctx, peer, unassigned)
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
		r, joiner := startingRig(t, "podptr")
		time.Sleep(time.Until(joiner.CreationTimestamp.Add(10*time.Minute - time.Second)))
		r.wantWait(forwarder, unassigned, result{noCache, time.Second})
		r.wantWait(forwarder, unassigned, result{passed, 0})
	})
}

func TestNoHoldBeginsOnceTheWatchHasBeenBrokenForTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		r.api.SetFaults(fakeapi.Faults{Down: true})
		time.Sleep(9 * time.Second)
		r.wantWait(peer, "10.244.7.8", result{truncated, fullWait})
		r.wantWait(peer, unassigned, result{noCache, 0})
		r.wantWait(peer, peer, result{ptrTo("etcd-0.etcd.db"), 0})
		r.api.SetFaults(fakeapi.Faults{})
		time.Sleep(5 * time.Second)
		r.wantWait(peer, unassigned, result{truncated, fullWait})
	})
}

func TestReusedAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.apply(fixture.With(fixture.Member("db", "etcd", "old", unassigned), terminating, func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		}))
		r.wantWait(peer, unassigned, result{ptrTo("old.etcd.db"), 0})

		time.Sleep(time.Minute) // its grace period
		r.wantWait(peer, unassigned, result{ptrTo("old.etcd.db"), fullWait})
		r.wantWait(unassigned, "10.244.7.8", result{noCache, forwarderWait}) // who asks from there is no longer known

		done := r.send(t.Context(), peer, unassigned)
		r.apply(fixture.WithAddrs(joiner, unassigned))
		if got, want := <-done, (result{ptrTo("etcd-1.etcd.db"), 0}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestPassedOnRepliesAreShortLived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.nextReplies(dns.RcodeSuccess, test.PTR(reverseOf(unassigned)+" 300 IN PTR made-up.example.org."), test.PTR(reverseOf(unassigned)+" 2 IN PTR brief.example.org."))
		r.wantWait(stranger, unassigned, result{"NOERROR ra 5 PTR made-up.example.org. 2 PTR brief.example.org. | 5 SOA", 0})
		r.api.Delete(joiner)
		synctest.Wait()
		r.wantWait(stranger, unassigned, result{"NOERROR ra 300 PTR made-up.example.org. 2 PTR brief.example.org. | 30 SOA", 0})
	})
	m := query(unassigned, dns.TypePTR).SetEdns0(1232, true)
	if shortLived(m, 5); !m.IsEdns0().Do() {
		t.Error("the DO bit was lost")
	}
}
