package podptr

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/coredns/plugin"

	"github.com/miekg/dns"
)

// These tests are about unready members, for which only the upstream resolver has another name.

const (
	unreadyEtcd, unreadyPostgres = "10.244.1.1", "10.244.1.2"
	hasty                        = "10.244.0.6" // a pod with timeout:1
)

func unreadyMembers() *fakeapi.Server {
	return fakeapi.New(fixture.Namespace("db"),
		fixture.With(fixture.Headless("db", "etcd"), fixture.ForEtcd, unpublished),
		fixture.Member("db", "etcd", "etcd-0", peer), fixture.Member("db", "etcd", "etcd-1", unreadyEtcd),
		fixture.With(fixture.Headless("db", "pg"), unpublished), fixture.Member("db", "pg", "pg-0", unreadyPostgres),
		fixture.Pod("web", "stranger", stranger),
		fixture.With(fixture.Pod("web", "hasty", hasty), fixture.ResolverOptions("timeout:1")),
	)
}

func TestHowLongAMembersNameWaitsForTheUpstream(t *testing.T) {
	const ms, etcd, pg = time.Millisecond, "etcd-1.etcd.db", "pg-0.pg.db"
	replies := map[string]struct{ inTime, tooLate string }{
		unreadyEtcd:     {ptrTo(etcd, vm, etcd), ptrTo(etcd)},
		unreadyPostgres: {ptrTo(vm, pg, vm), ptrTo(pg)},
	}
	for name, tc := range map[string]struct {
		from, addr string
		limit      time.Duration
	}{
		"etcd, about etcd":          {peer, unreadyEtcd, 250 * ms},
		"forwarder, about etcd":     {unknown, unreadyEtcd, 250 * ms},
		"pod, about etcd":           {stranger, unreadyEtcd, fullWait},
		"etcd, about another":       {peer, unreadyPostgres, fullWait},
		"forwarder, about another":  {unknown, unreadyPostgres, forwarderWait},
		"pod, about another":        {stranger, unreadyPostgres, fullWait},
		"pod with a short timeout":  {hasty, unreadyPostgres, 900 * ms},
		"short timeout, about etcd": {hasty, unreadyEtcd, 900 * ms},
	} {
		for delay, want := range map[time.Duration]result{
			tc.limit - ms: {replies[tc.addr].inTime, tc.limit - ms},
			tc.limit + ms: {replies[tc.addr].tooLate, tc.limit},
		} {
			inBubble(t, fmt.Sprint(name, ", upstream takes ", delay), func(t *testing.T) {
				block := startBlock(t, unreadyMembers(), blockSpec{podptr: "podptr", upstream: upstream{map[string]string{tc.addr: vm}, delay}})
				began := time.Now()
				reply := block.exchange(&udpClient{addr: tc.from}, query(tc.addr, dns.TypePTR))
				if got := (result{summary(reply), time.Since(began)}); got != want {
					t.Errorf("got %v, want %v", got, want)
				}
				time.Sleep(time.Second) // for the upstream
			})
		}
	}
}

func TestAClientThatConfirmsAPTRKeepsTheCloudsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cloudName = "ip-10-244-1-2.ec2.internal."
		api, spec := unreadyMembers(), blockSpec{upstream: upstream{names: map[string]string{unreadyPostgres: cloudName}}}
		startBlock(t, api, spec).want(unreadyPostgres, dns.TypePTR, "NOERROR ra 30 PTR "+cloudName+" |")
		spec.podptr = "podptr"
		with := startBlock(t, api, spec)
		with.want(unreadyPostgres, dns.TypePTR, ptrTo(cloudName, "pg-0.pg.db", cloudName))

		api.Apply(fixture.Headless("db", "pg")) // now the member's name resolves
		synctest.Wait()
		with.want(unreadyPostgres, dns.TypePTR, ptrTo("pg-0.pg.db", cloudName, "pg-0.pg.db"))
	})
}

// droppingUpstream counts the queries in a forward plugin whose resolver never answers.
type droppingUpstream struct {
	mu             sync.Mutex
	inFlight, peak int
}

func (u *droppingUpstream) add(delta int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.inFlight += delta
	u.peak = max(u.peak, u.inFlight)
}

func (u *droppingUpstream) serve(_ context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	u.add(+1)
	defer u.add(-1)
	time.Sleep(6 * time.Second) // the longest that forward tries
	return dns.RcodeSuccess, w.WriteMsg(new(dns.Msg).SetRcode(r, dns.RcodeServerFailure))
}

func TestLookupsOfUnreadyMembersLeaveRoomInForward(t *testing.T) {
	const clients, maxConcurrent = 200, 1000
	for _, from := range []string{stranger, unknown, peer} {
		for addr, name := range map[string]string{unreadyEtcd: "etcd-1.etcd.db", unreadyPostgres: "pg-0.pg.db"} {
			inBubble(t, from+" asks for "+name, func(t *testing.T) {
				r, forward := startRig(t, "podptr", unreadyMembers()), &droppingUpstream{}
				r.next = plugin.HandlerFunc(forward.serve)
				synctest.Wait()
				var wg sync.WaitGroup
				end := time.Now().Add(15 * time.Second)
				for range clients {
					wg.Go(func() {
						for ; time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
							if got := summary(r.exchange(t.Context(), &udpClient{addr: from}, goQuery(addr))); got != ptrTo(name) {
								t.Errorf("got %q, want %q", got, ptrTo(name))
								return
							}
						}
					})
				}
				wg.Wait()
				time.Sleep(time.Minute)
				synctest.Wait()
				if forward.peak < clients || forward.peak >= maxConcurrent {
					t.Errorf("forward had up to %d queries at a time, want from %d to below %d", forward.peak, clients, maxConcurrent)
				}

				r.nextNames(vm) // the upstream is back
				if reply := r.exchange(t.Context(), &udpClient{addr: from}, goQuery(addr)); len(reply.Answer) != 3 {
					t.Errorf("got %q, want the upstream's name too", summary(reply))
				}
			})
		}
	}
}
