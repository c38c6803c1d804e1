package join

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
)

// usualDelay is about what the kubelet takes to report a plain pod's address.
const usualDelay = 600 * time.Millisecond

// A node cache would keep a cloud's made-up name for the joiner's address.
func TestMadeUpNamesBehindANodeCache(t *testing.T) {
	t.Parallel()
	upstream := &rig.Upstream{MakesUpNames: true}
	addr := upstream.Start(t)
	t.Run("podptr", func(t *testing.T) {
		d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: addr}).behind(t, nodeCache)
		rig.Check(t, probe.Client{Server: d.addr}.Expect(probe.PTR("10.244.9.9"), rig.MadeUpName("10.244.9.9")))
		d.joinInTime(t, upstream, reportedAfter(t, upstream, usualDelay), 3)
	})
	t.Run("stock", func(t *testing.T) {
		startClusterDNS(t, lab.Corefile{Upstream: addr}).behind(t, nodeCache).someExit(t, lab.EtcdOptions{}, 3)
	})
}

func TestBlackHoledUpstream(t *testing.T) {
	t.Parallel()
	upstream := &rig.Upstream{Silent: true}
	startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)}).allJoin(t, reportedAfter(t, upstream, usualDelay), 3)
}

// After a PTR miss etcd resolves each exact name in the certificate, and the joiner's has the same race.
func TestExactSANs(t *testing.T) {
	t.Parallel()
	exact := func(t *testing.T) lab.EtcdOptions {
		options := withHook(0.5) // so that the kubelet cannot win the race
		for _, member := range []string{lab.EtcdSeed, "member-1", "member-2", "member-3"} {
			options.SANs = append(options.SANs, fmt.Sprintf("%s.%s.%s.svc.cluster.local", member, lab.EtcdService, rig.Namespace(t)))
		}
		return options
	}
	t.Run("podptr", func(t *testing.T) { startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t)}).allJoin(t, exact(t), 3) })
	t.Run("stock", func(t *testing.T) { startClusterDNS(t, lab.Corefile{}).someExit(t, exact(t), 3) })
}

// The shipper and the seed share a node cache, so podptr sees them as one client.
func TestBesideALogShipper(t *testing.T) {
	t.Parallel()
	const joins = 10
	upstream := &rig.Upstream{}
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)}).behind(t, nodeCache)
	shipLogs(t, d.addr)
	d.joinInTime(t, upstream, reportedAfter(t, upstream, usualDelay), joins)
	if held := rig.Metric(t, probe.Held, d.replicas...); held < 10*joins {
		t.Errorf("only %v queries were held, so the shipper did not compete with the joins", held)
	}
}

// shipLogs asks about addresses of the pod network that no pod has, 100 times a second until the test ends.
func shipLogs(t *testing.T, server string) {
	var (
		lookups      sync.WaitGroup
		sent, denied atomic.Int64
	)
	began := time.Now()
	lookups.Go(func() {
		for pace := time.Tick(10 * time.Millisecond); t.Context().Err() == nil; <-pace {
			n := sent.Add(1)
			lookups.Go(func() {
				if (probe.Client{Server: server}).Expect(probe.PTR(fmt.Sprintf("10.244.%d.%d", 100+n/256, n%256)), "NXDOMAIN") == nil {
					denied.Add(1)
				}
			})
		}
	})
	t.Cleanup(func() {
		rate := float64(sent.Load()) / time.Since(began).Seconds()
		lookups.Wait()
		t.Logf("the shipper asked %.0f times a second, and got %d of %d answers", rate, denied.Load(), sent.Load())
	})
}

// While no join is at stake, a forwarder is no longer held for an address after three unsuccessful holds.
// That must not cost the member who gets the address next. It runs alone, because the lab gives out addresses in order.
func TestAddressAskedAboutBefore(t *testing.T) {
	ctx, namespace, source := t.Context(), rig.Namespace(t), rig.NewAddress(t)
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t)})
	etcd := startSeed(t, lab.EtcdOptions{
		Nameserver: rig.Forwarder{Source: source}.Start(t, d.addr),
		EditPod:    rig.ReportLate(t, cluster, namespace, func(context.Context, string, string) { time.Sleep(usualDelay) }),
	}, d.replicas...)
	// Only while some member is starting are there holds.
	rig.Check(t, synth.CreateService(ctx, cluster.Client, synth.Headless(namespace, "other", 80)),
		synth.Create(ctx, cluster.Client, synth.Member(namespace, "other", "stuck")))

	const joins = 2
	next := addressOf(t, lab.EtcdSeed)
	for range joins {
		next = next.Next()
		rig.AwaitMetric(t, probe.Starting, 1, d.replicas...)
		useUpHolds(t, d, source, next.String())
		member := mustJoin(t, etcd, "on an address that was asked about")
		if got := addressOf(t, member); got != next {
			t.Fatalf("%s got %s, but the forwarder had asked about %s", member, got, next)
		}
	}
}

// useUpHolds asks each replica about addr four times, of which it must hold just three.
func useUpHolds(t *testing.T, d clusterDNS, from, addr string) {
	before := rig.Metric(t, probe.Waits("timeout"), d.replicas...)
	var group errgroup.Group
	for _, replica := range d.replicas {
		group.Go(func() error {
			for range 4 {
				if err := (probe.Client{Server: replica.Addr, From: from}).Expect(probe.PTR(addr), "NXDOMAIN"); err != nil {
					return err
				}
			}
			return nil
		})
	}
	rig.Check(t, group.Wait())
	if got, want := rig.Metric(t, probe.Waits("timeout"), d.replicas...)-before, 3*len(d.replicas); int(got) != want {
		t.Fatalf("%v holds were unsuccessful, want %d", got, want)
	}
}
