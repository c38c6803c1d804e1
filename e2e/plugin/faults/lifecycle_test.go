package faults

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
)

// footprint is what a leak would make grow.
type footprint struct{ podWatches, goroutines, heapMiB float64 }

func measure(ctx context.Context, cluster *lab.Cluster, d *lab.CoreDNS) (f footprint, err error) {
	var errs [3]error
	f.podWatches, errs[0] = apiMetric(ctx, cluster,
		`apiserver_longrunning_requests{component="apiserver",group="",resource="pods",scope="cluster",subresource="",verb="WATCH",version="v1"}`)
	f.heapMiB, errs[1] = probe.LiveHeap(d)
	f.goroutines, errs[2] = probe.Metric(d, "go_goroutines")
	return f, errors.Join(errs[:]...)
}

// probeReadiness fails the test if podptr ever holds readiness back, or if no probe is answered.
// The ready plugin closes its port during any reload, and the kubernetes plugin syncs anew, with
// or without podptr.
func probeReadiness(t *testing.T, d *lab.CoreDNS) (stop func()) {
	var answered int
	stopProbes := during(t, "readiness probes", func(int) error {
		page, err := probe.Get(d, "8181", "/ready")
		switch {
		case errors.Is(err, syscall.ECONNREFUSED) || wasCut(err):
			return nil
		case err != nil:
			return err
		case page != "OK" && page != "kubernetes" && page != "Shutting down":
			return fmt.Errorf("not ready: %s", page)
		}
		answered++
		return nil
	})
	return func() {
		if stopProbes(); answered == 0 {
			t.Error("no readiness probe was answered")
		}
	}
}

// reloadFiftyTimes alternates failed and good reloads with lookups running, and returns the server
// and its footprint before them. stanza has a place for a number, which changes each time.
func reloadFiftyTimes(t *testing.T, cluster *lab.Cluster, name, stanza string, members ...string) (*lab.CoreDNS, footprint) {
	ctx, addr := t.Context(), rig.NewAddress(t)
	corefile := func(n int, kubernetes string) lab.Corefile {
		return lab.Corefile{Addr: addr, Podptr: fmt.Sprintf(stanza, n) + probe.Pprof(addr), Kubernetes: kubernetes}
	}
	d := rig.DNS(t, cluster, name, corefile(0, ""))
	before, err := measure(ctx, cluster, d)
	rig.Check(t, err)

	defer lookups(t, addr, members...)()
	defer probeReadiness(t, d)()
	for n := 1; n <= 25; n++ {
		rig.Check(t, probe.Reload(ctx, d, corefile(n, "no-such-option"), probe.ReloadFailed)) // after podptr's setup has run
		rig.Check(t, probe.Reload(ctx, d, corefile(n, ""), probe.ReloadComplete))
		rig.Check(t, probe.AwaitReady(ctx, d))
	}
	return d, before
}

// Stock goes through the same reloads, since it keeps a little of each.
func TestFiftyReloads(t *testing.T) {
	ctx, cluster := t.Context(), controlPlane(t)
	stock, stockBefore := reloadFiftyTimes(t, cluster, "stock", "# %d")
	ours, oursBefore := reloadFiftyTimes(t, cluster, "podptr", "podptr { ttl %d }", peerAddr, "peer")
	if lines := podptrLog(ours, "INFO"); len(lines) != 1 {
		t.Errorf("want one sync, got %q", lines)
	}

	// Old connections take a moment to close.
	rig.Check(t, lab.Await(ctx, "podptr to keep no more than stock", 30*time.Second, func(ctx context.Context) error {
		stockAfter, stockErr := measure(ctx, cluster, stock)
		oursAfter, oursErr := measure(ctx, cluster, ours)
		if err := errors.Join(stockErr, oursErr); err != nil {
			return err
		}
		// One leaked goroutine or index for each good reload would be 25, or about 20 MiB.
		if oursAfter.podWatches != oursBefore.podWatches ||
			oursAfter.goroutines-oursBefore.goroutines > stockAfter.goroutines-stockBefore.goroutines+10 ||
			oursAfter.heapMiB-oursBefore.heapMiB > stockAfter.heapMiB-stockBefore.heapMiB+3 {
			return fmt.Errorf("podptr went from %+v to %+v, and stock from %+v to %+v", oursBefore, oursAfter, stockBefore, stockAfter)
		}
		return nil
	}))
}

func TestSIGTERMWithQueriesWaiting(t *testing.T) {
	const lameduck = 5 * time.Second // in kubeadm's Corefile
	ctx, cluster, upstream := t.Context(), controlPlane(t), new(rig.Upstream)
	rig.Check(t, synth.Put(ctx, cluster.Store, member("joiner"), member("stuck")))
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: "podptr { wait 5s }", Upstream: upstream.Start(t)})
	rig.AwaitMetric(t, probe.Starting, 2, d)
	stopLookups := lookups(t, d.Addr, peerAddr, "peer")

	joining := askHeld(t, d, upstream, freeAddr, nameOf("joiner"))
	signalled := time.Now()
	rig.Check(t, d.Signal(syscall.SIGTERM), probe.AwaitLog(ctx, d, "Going into lameduck mode"))
	time.Sleep(time.Second) // so that less of lameduck is left than a hold's 4.5 s
	rig.Check(t, synth.Put(ctx, cluster.Store, member("joiner", freeAddr)), <-joining)
	stopLookups()

	// This hold would outlast lameduck. It must last as long as the server, and still get a reply.
	rig.Check(t, <-askHeld(t, d, upstream, "10.250.1.1", "NXDOMAIN"))
	if took := time.Since(signalled); took < lameduck {
		t.Errorf("a hold ended %s into lameduck", took)
	}
	rig.Check(t, d.Wait())
}
