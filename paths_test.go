package podptr

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/coredns/plugin/test"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These tests follow a whole lookup, on a model of Go's resolver. e2e/join has the real one.

// tunnel is a node's address on an overlay network: among the pods', and in no pod's status.
const tunnel = "10.244.0.1"

type tcpClient struct{ udpClient }

func (c *tcpClient) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.addr), Port: 40212} }

// goLookup makes two attempts, each over UDP and, after a truncated reply, over TCP. The queries go to the replicas in turn.
func goLookup(from, addr string, replicas ...*rig) result {
	began, sent := time.Now(), 0
	ask := func(w dns.ResponseWriter) *dns.Msg {
		r := replicas[sent%len(replicas)]
		sent++
		return r.exchange(context.Background(), w, goQuery(addr))
	}
	var reply *dns.Msg
	for range 2 {
		if reply = ask(&udpClient{addr: from}); reply.Truncated {
			reply = ask(&tcpClient{udpClient{addr: from}})
		}
		if reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError {
			break
		}
	}
	reply.Truncated = false // it means nothing over TCP
	return result{summary(reply), time.Since(began)}
}

// replica returns a second podptr for the same cluster.
func (r *rig) replica() *rig {
	other := startRig(r.tb, "podptr", r.api)
	other.next = r.next
	synctest.Wait()
	return other
}

const vmName = "NOERROR ra 5 PTR vm.example.org. | 5 SOA"

func (r *rig) nextHasAName() {
	r.nextReplies(dns.RcodeSuccess, test.PTR(reverseOf(free)+" 300 IN PTR vm.example.org."))
}

func TestHowLateAnAddressMayBe(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		from    string
		madeUp  bool
		limit   time.Duration
		tooLate [2]string // the lookup's end, with one replica and with two
	}{
		"direct":                    {peer, false, 9000 * ms, [2]string{noCache, noCache}},
		"direct, made-up names":     {peer, true, 9000 * ms, [2]string{vmName, vmName}},
		"node cache":                {peerNode, false, 7200 * ms, [2]string{noCache, "REFUSED |"}},
		"node cache, made-up names": {peerNode, true, 3600 * ms, [2]string{vmName, vmName}},
		"tunnel address":            {tunnel, false, 7200 * ms, [2]string{noCache, "REFUSED |"}},
		"tunnel, made-up names":     {tunnel, true, 3600 * ms, [2]string{vmName, vmName}},
		"forwarded zone":            {forwarder, false, 7200 * ms, [2]string{noCache, "REFUSED |"}},
		"forwarded, made-up names":  {forwarder, true, 3600 * ms, [2]string{vmName, vmName}},
	} {
		for extra, tooLate := range tc.tooLate {
			for late, want := range map[time.Duration]result{
				tc.limit - ms: {ptrTo("etcd-1.etcd.db"), tc.limit - ms},
				tc.limit + ms: {tooLate, tc.limit},
			} {
				inBubble(t, fmt.Sprintf("%s, %d replicas, %s late", name, 1+extra, late), func(t *testing.T) {
					r, joiner := startingRig(t, "podptr")
					if tc.madeUp {
						r.nextHasAName()
					}
					replicas := []*rig{r}
					if extra == 1 {
						replicas = append(replicas, r.replica())
					}
					r.reportAfter(late, joiner, free)
					if got := goLookup(tc.from, free, replicas...); got != want {
						t.Errorf("got %v, want %v", got, want)
					}
					time.Sleep(time.Second)
				})
			}
		}
	}
}

func TestALowerWaitEndsWithThePlainReply(t *testing.T) {
	for from, after := range map[string]time.Duration{peer: 3 * time.Second, tunnel: forwarderWait} {
		inBubble(t, from, func(t *testing.T) {
			r, _ := startingRig(t, "podptr { wait 3s }")
			r.wantWait(from, free, result{noCache, after})
		})
	}
}

func TestAStuckMemberCostsNobodyAName(t *testing.T) {
	for _, from := range []string{peer, peerNode, otherNode, tunnel, forwarder, client, stranger} {
		inBubble(t, from, func(t *testing.T) {
			r, _ := startingRig(t, "podptr")
			r.nextHasAName()
			for range 5 { // as glibc asks
				if got := <-r.sendQuery(t.Context(), from, query(free, dns.TypePTR)); got.reply != vmName {
					t.Errorf("without EDNS: got %v", got)
				}
			}
			r.apply(fixture.Member("db", "etcd", "etcd-2")) // which clears the history
			for range 5 {
				if got := goLookup(from, free, r); got.reply != vmName {
					t.Errorf("with Go's resolver: got %v", got)
				}
			}
		})
	}
}

func TestAResetOfTheWatchCostsNoJoin(t *testing.T) {
	reset := func(r *rig) {
		r.api.SetFaults(fakeapi.Faults{Down: true})
		time.Sleep(15 * time.Millisecond)
		if r.shared.index.Healthy() {
			r.tb.Error("the watch did not break")
		}
		r.api.SetFaults(fakeapi.Faults{})
	}
	want := result{ptrTo("etcd-1.etcd.db"), 4 * time.Second}
	inBubble(t, "during the hold", func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.reportAfter(want.after, joiner, free)
		done := r.send(t.Context(), peer, free)
		reset(r)
		if got := <-done; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
	inBubble(t, "just before it", func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		reset(r)
		r.reportAfter(want.after, joiner, free)
		r.wantWait(peer, free, want)
	})
}

func TestAStoppingReplicaHandsTheJoinOver(t *testing.T) {
	for _, from := range []string{peer, tunnel} {
		inBubble(t, from, func(t *testing.T) {
			r, joiner := startingRig(t, "podptr")
			other := r.replica()
			r.slowNext(time.Minute) // which must not delay the hand-over
			time.AfterFunc(time.Second, r.shared.stop)
			r.reportAfter(2*time.Second, joiner, free)
			if got, want := goLookup(from, free, r, other), (result{ptrTo("etcd-1.etcd.db"), 2 * time.Second}); got != want {
				t.Errorf("got %v, want %v", got, want)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestAStaleClaimDoesNotEndAJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.apply(fixture.Headless("web", "cache"), fixture.With(fixture.Member("web", "cache", "old", free), terminating))
		r.slowNext(time.Minute) // podptr's own answer does not depend on it
		r.wantWait(tunnel, free, result{strings.Replace(ptrTo("old.cache.web"), "aa", "tc aa", 1), forwarderWait})
		r.reportAfter(6*time.Second, joiner, free)
		if got, want := goLookup(peer, free, r), (result{ptrTo("etcd-1.etcd.db"), 6 * time.Second}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
		time.Sleep(time.Minute)
	})
}

func TestAStartIsTimedByPodptrsOwnClock(t *testing.T) {
	for _, ahead := range []time.Duration{11 * time.Minute, -time.Hour} {
		inBubble(t, fmt.Sprint(ahead, " ahead of the API server's"), func(t *testing.T) {
			r, first := startingRig(t, "podptr")
			r.api.Delete(first)
			joiner := fixture.With(fixture.Member("db", "etcd", "etcd-2"), func(p *corev1.Pod) {
				p.CreationTimestamp = metav1.NewTime(time.Now().Add(-ahead))
			})
			r.apply(joiner)
			time.Sleep(5 * time.Minute)
			r.apply(fixture.With(joiner, fixture.OnNode(otherNode))) // which is no new start
			time.Sleep(5*time.Minute - time.Second)
			r.wantWait(peer, free, result{noCache, time.Second})
			r.wantWait(peer, free, result{passed, 0})
		})
	}
}

func TestAMemberThatLosesItsAddressIsStartingAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, member := startingRig(t, "podptr")
		r.apply(fixture.WithAddrs(member, "10.244.7.8"))
		time.Sleep(time.Hour)
		r.apply(member) // as after its node's reboot
		r.reportAfter(time.Second, member, free)
		r.wantWait(peer, free, result{ptrTo("etcd-1.etcd.db"), time.Second})

		time.Sleep(time.Hour)
		r.apply(fixture.With(member, terminating)) // which will get no other
		r.wantWait(peer, free, result{passed, 0})
	})
}
