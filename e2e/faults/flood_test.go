package faults

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/synth"

	"github.com/miekg/dns"
)

const (
	floodRate   = 5000
	floodRelays = 10 // enough to fill every place that relays may take
)

// flood sends PTR queries for free addresses near the peer's, for at most a minute.
type flood struct{ sent, denied, other atomic.Int64 }

func (f *flood) start(t *testing.T, d *lab.CoreDNS) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var wg sync.WaitGroup
	var conns []*dns.Conn
	for range floodRelays {
		socket, err := (&net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(newAddress(t))}}).Dial("udp", hostPort(d))
		check(t, err)
		conn := &dns.Conn{Conn: socket}
		conns = append(conns, conn)
		context.AfterFunc(ctx, func() { conn.Close() })
		wg.Go(func() {
			for reply, err := conn.ReadMsg(); err == nil; reply, err = conn.ReadMsg() {
				if reply.Rcode == dns.RcodeNameError {
					f.denied.Add(1)
				} else {
					f.other.Add(1)
				}
			}
		})
	}
	wg.Go(func() {
		// A sender that has fallen behind does not catch up: a burst would only overflow the socket.
		const batch = 10
		pace := time.NewTicker(batch * time.Second / floodRate)
		defer pace.Stop()
		for ; ctx.Err() == nil; <-pace.C {
			for range batch {
				n := f.sent.Add(1)
				_ = conns[n%floodRelays].WriteMsg(probe.PTR(fmt.Sprintf("10.250.%d.%d", 1+n/256%255, n%256))) // fails once closed
			}
		}
	})
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestFloodWhileAMemberIsStuck(t *testing.T) {
	ctx, cluster := t.Context(), controlPlane(t)
	d := serveReady(t, "dns", lab.Corefile{Podptr: "podptr"})
	lookups(t, d.Addr, peerAddr, "peer")
	var f flood
	began := time.Now()
	stopFlood := f.start(t, d)

	// The flood alone fills the cache plugin, which is not the growth in question.
	time.Sleep(5 * time.Second)
	before, _, err := probe.RSS(d)
	check(t, err)

	stuck, joiner := member("stuck"), member("joiner")
	check(t, synth.Put(ctx, cluster.Store, stuck, joiner))
	time.Sleep(6 * time.Second)
	held := ask(d, freeAddr, nameOf("joiner"))
	check(t, synth.Put(ctx, cluster.Store, member("joiner", freeAddr)), <-held)

	check(t, synth.Delete(ctx, cluster.Store, stuck), probe.AwaitMetric(ctx, d, starting, 0))
	time.Sleep(2 * time.Second)
	stopFlood()

	_, peak, err := probe.RSS(d)
	check(t, err)
	t.Logf("%.0f queries a second, %d of %d denied; RSS %.1f MiB before, %.1f at most",
		float64(f.sent.Load())/time.Since(began).Seconds(), f.denied.Load(), f.sent.Load(), before, peak)
	if peak-before >= 20 {
		t.Errorf("memory grew by %.1f MiB", peak-before)
	}
	if n := f.other.Load(); n > 0 {
		t.Errorf("%d of the flood's queries failed or were refused", n)
	}
	for _, outcome := range []string{"timeout", "overflow", "member", "settled"} {
		if metric(t, d, waits(outcome)) == 0 {
			t.Errorf("no wait ended as %q", outcome)
		}
	}
}
