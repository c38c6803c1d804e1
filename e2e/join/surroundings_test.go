package join

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podptr/podptr/e2e/join/internal/scenario"
	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/rig"
	"github.com/podptr/podptr/e2e/synth"
)

const madeUp = "made-up.example.net."

// A node cache would keep a cloud's made-up name for the joiner's address.
func TestMadeUpNamesBehindANodeCache(t *testing.T) {
	upstream := (&rig.Upstream{EveryPTR: madeUp}).Start(t)
	t.Run("podptr", func(t *testing.T) {
		d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream}).behindNodeCache(t)
		rig.Check(t, probe.Client{Server: d.addr}.Expect(probe.PTR("10.244.9.9"), madeUp))
		d.allJoin(t, lab.EtcdOptions{}, 3)
	})
	t.Run("stock", func(t *testing.T) {
		startClusterDNS(t, lab.Corefile{Upstream: upstream}).behindNodeCache(t).someExit(t, lab.EtcdOptions{}, 3)
	})
}

func TestBlackHoledUpstream(t *testing.T) {
	upstream := (&rig.Upstream{Silent: true}).Start(t)
	startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream}).allJoin(t, lab.EtcdOptions{}, 3)
}

// After a PTR miss etcd resolves each exact name in the certificate, and the joiner's has the same race.
func TestExactSANs(t *testing.T) {
	exact := func(t *testing.T) (options lab.EtcdOptions) {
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
	const joins = 10
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t)}).behindNodeCache(t)
	shipLogs(t, d.addr)
	d.allJoin(t, lab.EtcdOptions{}, joins)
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
// That must not cost the member who gets the address next.
func TestAddressAskedAboutBefore(t *testing.T) {
	ctx, namespace, source := t.Context(), rig.Namespace(t), rig.NewAddress(t)
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t)})
	etcd := scenario.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: namespace, Nameserver: rig.Forwarder{Source: source}.Start(t, d.addr)})
	// Only while some member is starting are there holds.
	rig.Check(t, synth.CreateService(ctx, cluster.Client, synth.Headless(namespace, "other", 80)),
		synth.Create(ctx, cluster.Client, synth.Member(namespace, "other", "stuck")))
	addressOf := func(member string) netip.Addr {
		pod, err := cluster.AwaitPod(ctx, namespace, member, lab.HasAddress)
		rig.Check(t, err)
		return netip.MustParseAddr(pod.Status.PodIP)
	}

	const joins = 2
	next := addressOf(lab.EtcdSeed)
	for range joins {
		next = next.Next() // the lab gives out addresses in order
		rig.AwaitMetric(t, probe.Starting, 1, d.replicas...)
		useUpHolds(t, d, source, next.String())
		result, err := etcd.Join(ctx)
		rig.Check(t, err)
		rig.Check(t, result.Err())
		if got := addressOf(result.Member); got != next {
			t.Fatalf("%s got %s, but the forwarder had asked about %s", result.Member, got, next)
		}
	}
	t.Logf("%s: %d of %d joined on their first start", t.Name(), joins, joins)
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
