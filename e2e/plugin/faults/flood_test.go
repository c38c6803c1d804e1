package faults

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"

	"github.com/miekg/dns"
)

const (
	floodRate    = 5000
	floodSources = 10 // enough to fill every slot that forwarders may take
)

// flood sends PTR queries for free addresses near the peer's.
type flood struct{ sent, denied, other atomic.Int64 }

func (f *flood) start(t *testing.T, d *lab.CoreDNS) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	var conns []*dns.Conn
	for range floodSources {
		socket, err := (&net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(rig.NewAddress(t))}}).Dial("udp", d.Addr+":53")
		rig.Check(t, err)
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
		// After each batch the sender waits for a lookup that takes the same way. On a busy machine the
		// flood then slows down, where it would otherwise overflow the sockets of any server.
		const batch = 50
		pace := time.NewTicker(batch * time.Second / floodRate)
		defer pace.Stop()
		for ; ctx.Err() == nil; <-pace.C {
			for range batch {
				n := f.sent.Add(1)
				_ = conns[n%floodSources].WriteMsg(probe.PTR(fmt.Sprintf("10.250.%d.%d", 1+n/256%255, n%256))) // fails once closed
			}
			query := probe.A(fmt.Sprint("after-", f.sent.Load(), ".example.org."))
			if err := (probe.Client{Server: d.Addr}).Expect(query, "NXDOMAIN"); err != nil {
				t.Errorf("a lookup amid the flood: %v", err)
				return
			}
		}
	})
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

// await returns when the flood has sent so many more seconds' worth of queries.
func (f *flood) await(t *testing.T, seconds int64) {
	want := f.sent.Load() + seconds*floodRate
	rig.Check(t, lab.Await(t.Context(), "the flood", 2*time.Minute, func(context.Context) error {
		if sent := f.sent.Load(); sent < want {
			return fmt.Errorf("it has sent %d of %d queries", sent, want)
		}
		return nil
	}))
}

func TestFloodWhileAMemberIsStuck(t *testing.T) {
	ctx, cluster, upstream := t.Context(), controlPlane(t), new(rig.Upstream)
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: "podptr", Upstream: upstream.Start(t)})
	lookups(t, d.Addr, peerAddr, "peer")
	var f flood
	began := time.Now()
	stopFlood := f.start(t, d)

	// The flood alone fills the cache plugin, which is not the growth in question.
	f.await(t, 5)
	before, _, err := probe.RSS(d)
	rig.Check(t, err)

	stuck, joiner := member("stuck"), member("joiner")
	rig.Check(t, synth.Put(ctx, cluster.Store, stuck, joiner))
	f.await(t, 6)
	held := askHeld(t, d, upstream, freeAddr, nameOf("joiner"))
	rig.Check(t, synth.Put(ctx, cluster.Store, member("joiner", freeAddr)), <-held)

	rig.Check(t, synth.Delete(ctx, cluster.Store, stuck), probe.AwaitMetric(ctx, d, probe.Starting, 0))
	f.await(t, 2)
	stopFlood()

	_, peak, err := probe.RSS(d)
	rig.Check(t, err)
	t.Logf("%.0f queries a second, %d of %d denied; RSS %.1f MiB before, %.1f at most",
		float64(f.sent.Load())/time.Since(began).Seconds(), f.denied.Load(), f.sent.Load(), before, peak)
	if peak-before >= 20 {
		t.Errorf("memory grew by %.1f MiB", peak-before)
	}
	if n := f.other.Load(); n > 0 {
		t.Errorf("%d of the flood's queries failed or were refused", n)
	}
	if f.denied.Load() < f.sent.Load()*9/10 {
		t.Error("over a tenth of the flood's queries got no reply")
	}
	for _, outcome := range []string{"timeout", "overflow", "member", "settled"} {
		if rig.Metric(t, probe.Waits(outcome), d) == 0 {
			t.Errorf("no wait ended as %q", outcome)
		}
	}
}
