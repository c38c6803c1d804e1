package faults

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/synth"
)

// footprint is what a leak would make grow.
type footprint struct{ podWatches, goroutines, heapMiB float64 }

func measure(t *testing.T, cluster *lab.Cluster, d *lab.CoreDNS) (f footprint) {
	t.Helper()
	page, err := cluster.Kubectl(t.Context(), "get", "--raw", "/metrics")
	check(t, err)
	f.podWatches, err = probe.Series(page,
		`apiserver_longrunning_requests{component="apiserver",group="",resource="pods",scope="cluster",subresource="",verb="WATCH",version="v1"}`)
	check(t, err)
	f.heapMiB, err = probe.LiveHeap(d)
	check(t, err)
	f.goroutines = metric(t, d, "go_goroutines")
	return f
}

// reload returns once the server has logged the outcome.
func reload(t *testing.T, d *lab.CoreDNS, corefile string, good bool) {
	t.Helper()
	outcome := map[bool]string{true: "Reloading complete", false: "Restart failed"}[good]
	before := strings.Count(d.Output(), outcome)
	check(t, d.Reload(corefile), d.Await(t.Context(), time.Minute, func(context.Context) error {
		if strings.Count(d.Output(), outcome) == before {
			return fmt.Errorf("no %q", outcome)
		}
		return nil
	}))
}

// Stock goes through the same reloads, since it keeps a little of each.
func TestFiftyReloads(t *testing.T) {
	cluster := controlPlane(t)
	growth := map[string]footprint{}
	for name, stanza := range map[string]string{"podptr": "podptr { ttl %d }", "stock": "# %d"} {
		t.Run(name, func(t *testing.T) {
			addr := newAddress(t)
			corefile := func(n int, more string) lab.Corefile {
				return lab.Corefile{Addr: addr, Podptr: fmt.Sprintf(stanza, n) + probe.Pprof(addr), Kubernetes: more}
			}
			d := serveReady(t, "dns", corefile(0, ""))
			before := measure(t, cluster, d)

			members := map[string][]string{"podptr": {peerAddr, "peer"}}[name]
			stopLookups := lookups(t, addr, members...)
			// The ready plugin closes its port during any reload, and kubernetes syncs anew. Neither is podptr's doing.
			stopProbes := during(t, "readiness probes that podptr held back", func(int) error {
				if page, _ := probe.Get(d, "8181", "/ready"); strings.Contains(page, "podptr") {
					return fmt.Errorf("not ready: %s", page)
				}
				return nil
			})
			for n := 1; n <= 25; n++ {
				reload(t, d, corefile(n, "no-such-option").String(), false) // after podptr's setup has run
				reload(t, d, corefile(n, "").String(), true)
			}
			stopLookups()
			stopProbes()

			time.Sleep(2 * time.Second) // for old connections to close
			after := measure(t, cluster, d)
			t.Logf("before %+v, after %+v", before, after)
			growth[name] = footprint{after.podWatches - before.podWatches, after.goroutines - before.goroutines, after.heapMiB - before.heapMiB}
			if got := len(podptrLog(d, "INFO")); got != len(members)/2 {
				t.Errorf("podptr synced %d times", got)
			}
		})
	}
	// One leaked goroutine or index for each good reload would be 25, or about 20 MiB.
	if ours, stock := growth["podptr"], growth["stock"]; ours.podWatches != 0 || ours.goroutines > stock.goroutines+10 || ours.heapMiB > stock.heapMiB+3 {
		t.Errorf("grew by %+v, and stock by %+v", ours, stock)
	}
}

func TestSIGTERMWithQueriesWaiting(t *testing.T) {
	ctx, cluster := t.Context(), controlPlane(t)
	check(t, synth.Put(ctx, cluster.Store, member("joiner"), member("stuck")))
	d := serveReady(t, "dns", lab.Corefile{Podptr: "podptr { wait 5s }"})
	check(t, probe.AwaitMetric(ctx, d, starting, 2))
	stopLookups := lookups(t, d.Addr, peerAddr, "peer")

	joining := ask(d, freeAddr, nameOf("joiner"))
	check(t, d.Signal(syscall.SIGTERM))
	time.Sleep(time.Second)
	check(t, synth.Put(ctx, cluster.Store, member("joiner", freeAddr)), <-joining)

	// These would wait until after the 5 s of lameduck.
	var hopeless []<-chan error
	for i := range 3 {
		hopeless = append(hopeless, ask(d, fmt.Sprint("10.250.1.", i), "NXDOMAIN"))
	}
	stopLookups()
	for _, result := range hopeless {
		if len(result) > 0 {
			t.Error("a query did not wait during lameduck")
		}
	}
	for _, result := range hopeless {
		check(t, <-result)
	}
	check(t, d.Wait())
}
