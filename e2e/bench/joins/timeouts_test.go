package joins

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// BenchmarkTimeouts counts the lookups that fail where a hold ends just before a real client's time-out:
// 0.1 s before that of a resolver with timeout:1, and 0.2 s before that of a forwarder.
func BenchmarkTimeouts(b *testing.B) {
	const vm, clientAddr = "vm.example.net.", "10.250.0.2"
	ctx, namespace := b.Context(), rig.Namespace(b)
	rig.Check(b, cluster.CreateNamespace(ctx, namespace),
		synth.CreateService(ctx, cluster.Client, synth.Headless(namespace, "etcd", synth.EtcdPort)),
		synth.Create(ctx, cluster.Client, synth.Member(namespace, "etcd", "running", "10.250.0.1")),
		synth.Create(ctx, cluster.Client, synth.Member(namespace, "etcd", "stuck")),
		synth.Create(ctx, cluster.Client, fixture.Pod(namespace, "client", clientAddr)))
	b.Cleanup(func() { rig.Check(b, cluster.DeletePods(context.WithoutCancel(ctx), namespace, "")) })
	start := func(b *testing.B, upstream *rig.Upstream) *lab.CoreDNS {
		return rig.DNS(b, cluster, "dns", lab.Corefile{Podptr: "podptr", Upstream: upstream.Start(b)})
	}

	b.Run("resolvers", func(b *testing.B) {
		d := start(b, &rig.Upstream{EveryPTR: vm})
		host, resolvers := rig.NewHost(b, clientAddr, d.Addr, "timeout:1"), []lab.StubResolver{lab.Go, lab.Glibc, lab.Musl}
		countFailures(b, d, func(i int, addr string) error { return host.Expect(ctx, resolvers[i%len(resolvers)], addr, vm) })
	})
	forwarders := rig.ForwardedPaths()
	for _, name := range slices.Sorted(maps.Keys(forwarders)) {
		b.Run(name, func(b *testing.B) {
			d := start(b, &rig.Upstream{Delay: 300 * time.Millisecond})
			client := probe.Client{Server: forwarders[name].Start(b, d.Addr)}
			countFailures(b, d, func(_ int, addr string) error { return client.Expect(probe.PTR(addr), "NXDOMAIN") })
		})
	}
}

// countFailures makes ten lookups a second, each for another address that no pod has.
// A client that times out and asks again shows as an extra hold.
func countFailures(b *testing.B, d *lab.CoreDNS, lookUp func(i int, addr string) error) {
	const lookups = 30
	var (
		all    sync.WaitGroup
		failed atomic.Int64
	)
	for i := range lookups {
		all.Go(func() {
			if lookUp(i, fmt.Sprint("10.250.1.", i)) != nil {
				failed.Add(1)
			}
		})
		time.Sleep(100 * time.Millisecond)
	}
	all.Wait()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(lookups, "lookups")
	b.ReportMetric(float64(failed.Load()), "failed")
	b.ReportMetric(rig.Metric(b, probe.Held, d), "holds")
}
