package join

import (
	"syscall"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// withEachUpstream runs test with an upstream that denies the pods' addresses, and with one that makes up names for them.
func withEachUpstream(t *testing.T, test func(*testing.T, *rig.Upstream)) {
	t.Parallel()
	for name, upstream := range map[string]*rig.Upstream{"denied": {}, "made up": {MakesUpNames: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, upstream)
		})
	}
}

func TestEtcdAsksAgainWhenAHoldRunsOut(t *testing.T) {
	withEachUpstream(t, func(t *testing.T, upstream *rig.Upstream) {
		d := startClusterDNS(t, upstream, rig.Stanza(t))
		join := d.Begin(d.startEtcd(t, lab.EtcdOptions{}))
		rig.AwaitCount(t, probe.Waits("timeout"), 1, d.replicas...)
		join.Release()
		join.MustSucceed()
	})
}

func TestBehindAForwarder(t *testing.T) {
	t.Parallel()
	for name, forwarder := range rig.ForwardedPaths() {
		t.Run(name, func(t *testing.T) {
			withEachUpstream(t, func(t *testing.T, upstream *rig.Upstream) {
				d := startClusterDNS(t, upstream, rig.Stanza(t)).behind(t, path{&forwarder})
				d.MustJoin(d.startEtcd(t, lab.EtcdOptions{}))
				rig.AwaitCount(t, probe.Waits("member"), 1, d.replicas...)
			})
		})
	}
}

func TestWatchResetDuringAHold(t *testing.T) {
	t.Parallel()
	d := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t))
	join := d.Begin(d.startEtcd(t, lab.EtcdOptions{}))
	join.AwaitLookup(d.Upstream)
	d.API.Reset()
	for _, replica := range d.replicas {
		rig.Check(t, probe.AwaitLog(t.Context(), replica, "Cannot watch"))
	}
	join.Release()
	join.MustSucceed()
}

func TestReplicaStopsDuringAHold(t *testing.T) {
	t.Parallel()
	late, stayingUpstream := rig.NewLate(t, cluster, &rig.Upstream{}), &rig.Upstream{}
	corefile := late.Corefile(rig.Stanza(t))
	corefile.Lameduck = time.Millisecond
	leaving := rig.DNS(t, cluster, "leaving", corefile)
	corefile.Upstream = stayingUpstream.Start(t)
	staying, addr := rig.DNS(t, cluster, "staying", corefile), rig.Balance(t, leaving)

	join := late.Begin(rig.StartEtcd(t, cluster, lab.EtcdOptions{Nameserver: addr}))
	join.AwaitLookup(late.Upstream)
	rig.Check(t, rig.Rebalance(t, addr, staying), leaving.Signal(syscall.SIGTERM))
	join.AwaitLookup(stayingUpstream)
	join.Release()
	join.MustSucceed()
	rig.Check(t, leaving.Wait())
}
