package join

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// reportedLate has each new member's address reported once meanwhile, which begins at the seed's first lookup of it, has returned.
func reportedLate(t *testing.T, upstream *rig.Upstream, meanwhile func(lookedUp time.Time)) lab.EtcdOptions {
	return lab.EtcdOptions{EditPod: rig.ReportLate(t, cluster, rig.Namespace(t), func(ctx context.Context, _, addr string) {
		select {
		case <-upstream.Asked(addr):
			meanwhile(upstream.FirstAsked(addr))
		case <-ctx.Done():
		}
	})}
}

// reportedAfter has each new member's address reported so long after the seed's first lookup of it. Tests behind
// a forwarder use it, since on a busy machine the kubelet alone can take more than their 1.8 s.
func reportedAfter(t *testing.T, upstream *rig.Upstream, late time.Duration) lab.EtcdOptions {
	return reportedLate(t, upstream, func(lookedUp time.Time) { time.Sleep(time.Until(lookedUp.Add(late))) })
}

func joinLate(t *testing.T, via path, upstream *rig.Upstream, late time.Duration) {
	t.Parallel()
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)}).behind(t, via)
	d.joinInTime(t, upstream, reportedAfter(t, upstream, late), 1)
	if via == direct && rig.Metric(t, probe.Waits("timeout"), d.replicas...) == 0 {
		t.Error("no hold ran out, so the resolver never had to ask again")
	}
}

func TestLate(t *testing.T) {
	t.Parallel()
	t.Run("8s direct", func(t *testing.T) { joinLate(t, direct, &rig.Upstream{}, 8*time.Second) })
	t.Run("8s direct made up", func(t *testing.T) { joinLate(t, direct, &rig.Upstream{MakesUpNames: true}, 8*time.Second) })
	for name, forwarder := range rig.ForwardedPaths() {
		// Later than the hold of an address with a name of its own, which a made-up name is not.
		const late = 1100 * time.Millisecond
		t.Run(name, func(t *testing.T) { joinLate(t, path{&forwarder}, &rig.Upstream{}, late) })
		t.Run(name+" made up", func(t *testing.T) { joinLate(t, path{&forwarder}, &rig.Upstream{MakesUpNames: true}, late) })
	}
}

func TestWatchResetDuringAHold(t *testing.T) {
	t.Parallel()
	upstream, proxy := &rig.Upstream{}, rig.NewAPIProxy(t, cluster, nil)
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t, "kubeconfig "+proxy.Kubeconfig), Upstream: upstream.Start(t)})
	d.allJoin(t, reportedLate(t, upstream, func(time.Time) {
		proxy.Reset()
		time.Sleep(2 * time.Second)
	}), 1)
	if log := d.replicas[0].Output(); !strings.Contains(log, "Cannot watch") {
		t.Errorf("the watch did not break:\n%s", log)
	}
}

func TestReplicaStopsDuringAHold(t *testing.T) {
	t.Parallel()
	upstream := &rig.Upstream{}
	corefile := lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t), Lameduck: time.Second}
	leaving, staying := rig.DNS(t, cluster, "leaving", corefile), rig.DNS(t, cluster, "staying", corefile)
	addr := rig.Balance(t, leaving)
	clusterDNS{addr: addr, replicas: []*lab.CoreDNS{staying}}.allJoin(t, reportedLate(t, upstream, func(time.Time) {
		if err := errors.Join(rig.Rebalance(t, addr, staying), leaving.Signal(syscall.SIGTERM), leaving.Wait()); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second)
	}), 1)
}
