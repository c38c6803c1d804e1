package podptr

import (
	"context"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These tests follow a whole lookup, on a model of Go's resolver. e2e/plugin/join has the real one.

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

const (
	vm     = "vm.example.org."
	vmName = "NOERROR ra 5 PTR " + vm + " | 5 SOA"
	// madeUp is what a cloud's resolver calls the unassigned address.
	madeUp = "ip-10-244-7-7.ec2.internal."
)

func TestHowLateAnAddressMayBe(t *testing.T) {
	const ms, joiner = time.Millisecond, "etcd-1.etcd.db"
	for from, limit := range map[string]time.Duration{peer: 9000 * ms, peerNode: 1800 * ms, tunnel: 1800 * ms, forwarder: 1800 * ms} {
		for upstream, replies := range map[string]struct{ inTime, tooLate string }{
			"":     {ptrTo(joiner), noCache},
			madeUp: {ptrTo(joiner, madeUp, joiner), "NOERROR ra 5 PTR " + madeUp + " | 5 SOA"},
		} {
			for late, want := range map[time.Duration]result{limit - ms: {replies.inTime, limit - ms}, limit + ms: {replies.tooLate, limit}} {
				inBubble(t, fmt.Sprintf("from %s, %s late, upstream has %q", from, late, upstream), func(t *testing.T) {
					r, joiner := startingRig(t, "podptr")
					if upstream != "" {
						r.nextNames(upstream)
					}
					other := r.replica()
					r.reportAfter(late, joiner, unassigned)
					if got := goLookup(from, unassigned, r, other); got != want {
						t.Errorf("got %v, want %v", got, want)
					}
					time.Sleep(time.Second)
				})
			}
		}
	}
}

func TestAReplicaThatLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		r.api.Delete(joiner)
		synctest.Wait()
		time.AfterFunc(4*time.Second, func() { r.api.Apply(joiner) })
		r.reportAfter(8*time.Second, joiner, unassigned)
		if got, want := goLookup(peer, unassigned, r), (result{ptrTo("etcd-1.etcd.db"), 8 * time.Second}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAMemberWithANewSandbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, member := startingRig(t, "podptr")
		r.apply(fixture.WithAddrs(member, "10.244.7.8"))
		r.reportAfter(2*time.Second, member, unassigned)
		first, second := r.send(t.Context(), peer, unassigned), r.send(t.Context(), peer, unassigned) // it opens several connections
		if want := (result{ptrTo("etcd-1.etcd.db"), 2 * time.Second}); <-first != want || <-second != want {
			t.Errorf("want %v for both", want)
		}
	})
}

func TestAJoinOnFargate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		joiner.Spec.NodeName = "fargate-ip-10-244-7-7.ec2.internal"
		r.apply(fixture.With(joiner, fixture.OnNode(unassigned)), fixture.With(fixture.Member("db", "etcd", "etcd-0", peer), fixture.OnNode(peer)))
		r.reportAfter(3*time.Second, joiner, unassigned)
		r.wantWait(peer, unassigned, result{ptrTo("etcd-1.etcd.db"), 3 * time.Second})
		r.want(peer, dns.TypePTR, ptrTo("etcd-0.etcd.db"))
	})
}

func TestALowerWaitEndsWithThePlainReply(t *testing.T) {
	for from, after := range map[string]time.Duration{peer: 3 * time.Second, tunnel: forwarderWait} {
		inBubble(t, from, func(t *testing.T) {
			r, _ := startingRig(t, "podptr { wait 3s }")
			r.wantWait(from, unassigned, result{noCache, after})
		})
	}
}

func TestAStuckMemberCostsNobodyAName(t *testing.T) {
	for _, from := range []string{peer, peerNode, otherNode, tunnel, forwarder, client, stranger} {
		inBubble(t, from, func(t *testing.T) {
			r, _ := startingRig(t, "podptr")
			r.nextNames(vm)
			for range 5 { // as glibc asks
				if got := <-r.sendQuery(t.Context(), from, query(unassigned, dns.TypePTR)); got.reply != vmName {
					t.Errorf("without EDNS: got %v", got)
				}
			}
			r.apply(fixture.Member("db", "etcd", "etcd-2")) // which clears the history
			for range 5 {
				if got := goLookup(from, unassigned, r); got.reply != vmName {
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
		r.reportAfter(want.after, joiner, unassigned)
		done := r.send(t.Context(), peer, unassigned)
		reset(r)
		if got := <-done; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
	inBubble(t, "just before it", func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		reset(r)
		r.reportAfter(want.after, joiner, unassigned)
		r.wantWait(peer, unassigned, want)
	})
}

func TestAStoppingReplica(t *testing.T) {
	inBubble(t, "hands an etcd member over", func(t *testing.T) {
		r, joiner := startingRig(t, "podptr")
		other := r.replica()
		r.slowNext(time.Minute) // which must not delay the hand-over
		time.AfterFunc(time.Second, r.shared.stop)
		r.reportAfter(2*time.Second, joiner, unassigned)
		if got, want := goLookup(peer, unassigned, r, other), (result{ptrTo("etcd-1.etcd.db"), 2 * time.Second}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
		time.Sleep(time.Minute)
	})
	inBubble(t, "gives a forwarder the chain's reply", func(t *testing.T) {
		r, _ := startingRig(t, "podptr")
		time.AfterFunc(time.Second, r.shared.stop)
		r.wantWait(tunnel, unassigned, result{noCache, time.Second})
	})
}

func TestAStaleClaimDoesNotEndAJoin(t *testing.T) {
	for name, stale := range map[string]func(*corev1.Pod){"terminating": terminating, "on a lost node": fixture.OnLostNode} {
		inBubble(t, name, func(t *testing.T) {
			r, joiner := startingRig(t, "podptr")
			r.apply(fixture.Headless("web", "cache"), fixture.With(fixture.Member("web", "cache", "old", unassigned), stale))
			r.wantWait(tunnel, unassigned, result{ptrTo("old.cache.web"), forwarderWait})
			r.reportAfter(6*time.Second, joiner, unassigned)
			if got, want := goLookup(peer, unassigned, r), (result{ptrTo("etcd-1.etcd.db"), 6 * time.Second}); got != want {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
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
			r.wantWait(tunnel, unassigned, result{noCache, time.Second})
			r.wantWait(tunnel, unassigned, result{passed, 0})
		})
	}
}

func TestAMemberThatLosesItsAddressIsStartingAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, member := startingRig(t, "podptr")
		r.apply(fixture.WithAddrs(member, "10.244.7.8"))
		time.Sleep(time.Hour)
		r.apply(member) // as after its node's reboot
		r.reportAfter(time.Second, member, unassigned)
		r.wantWait(peer, unassigned, result{ptrTo("etcd-1.etcd.db"), time.Second})

		time.Sleep(time.Hour)
		r.apply(fixture.With(member, terminating)) // which will get no other
		r.wantWait(tunnel, unassigned, result{passed, 0})
	})
}
