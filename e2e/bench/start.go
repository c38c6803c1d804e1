package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"

	"golang.org/x/sync/errgroup"
)

// changesPerSecond is how often a pod changes while the servers start.
const changesPerSecond = 30

// startCost is what one server's start took, of the server and of the API server.
type startCost struct{ seconds, cpuSeconds, peakMiB, loadedPeakMiB, apiCPUSeconds, apiAllocatedMiB float64 }

var startFigures = []struct {
	title string
	of    func(startCost) float64
}{
	{"peak RSS until ready, MiB", func(c startCost) float64 { return c.peakMiB }},
	{"peak RSS after the first queries, MiB", func(c startCost) float64 { return c.loadedPeakMiB }},
	{"seconds until ready", func(c startCost) float64 { return c.seconds }},
	{"CPU seconds until ready", func(c startCost) float64 { return c.cpuSeconds }},
	{"the API server's CPU seconds meanwhile", func(c startCost) float64 { return c.apiCPUSeconds }},
	{"MiB that the API server allocated meanwhile", func(c startCost) float64 { return c.apiAllocatedMiB }},
}

// start has the servers start one at a time, and get queries only once ready, since they would slow each other's lists.
func (b *bench) start(ctx context.Context) error {
	queries, err := b.allQueries()
	if err != nil {
		return err
	}
	compared := variants()
	costs := make([][]startCost, len(compared))
	group, running := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(running)
	group.Go(func() error { return b.changePods(running) })
	group.Go(func() error {
		defer stop()
		for range *starts {
			for i, v := range compared {
				cost, err := b.startAlone(running, v, queries)
				if err != nil {
					return fmt.Errorf("%s: %w", v.name, err)
				}
				costs[i] = append(costs[i], cost)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	for _, figure := range startFigures {
		samples := make([][]float64, len(compared))
		for i := range compared {
			for _, cost := range costs[i] {
				samples[i] = append(samples[i], figure.of(cost))
			}
		}
		report(figure.title, compared, samples)
	}
	return nil
}

func (b *bench) startAlone(ctx context.Context, v variant, queries string) (startCost, error) {
	apiCPUBefore, allocatedBefore, err := b.apiServerUsage(ctx)
	if err != nil {
		return startCost{}, err
	}
	began := time.Now()
	d, err := b.StartDNSProgram(ctx, v.program, v.name, v.corefile)
	if err != nil {
		return startCost{}, err
	}
	defer d.Kill()
	took := time.Since(began)
	cpu, cpuErr := cpuTime(d.Process)
	apiCPU, allocated, apiErr := b.apiServerUsage(ctx)
	time.Sleep(time.Second) // ready may be a moment ahead of the last of a list
	_, peak, rssErr := probe.RSS(d)
	// A heap grows to the collector's next goal only once there is work to make garbage.
	_, _, loadErr := dnsperf(ctx, d, queries, 3)
	_, loadedPeak, loadedErr := probe.RSS(d)
	return startCost{
		seconds: took.Seconds(), cpuSeconds: cpu.Seconds(), peakMiB: peak, loadedPeakMiB: loadedPeak,
		apiCPUSeconds: (apiCPU - apiCPUBefore).Seconds(), apiAllocatedMiB: (allocated - allocatedBefore) / (1 << 20),
	}, errors.Join(cpuErr, apiErr, rssErr, loadErr, loadedErr, expectMember(d, 0))
}

// apiServerUsage returns totals since the API server's start. Its RSS would show only when its collector last ran.
func (b *bench) apiServerUsage(ctx context.Context) (cpu time.Duration, allocatedBytes float64, err error) {
	page, err := b.Client.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return 0, 0, err
	}
	allocatedBytes, err = probe.Series(string(page), "go_memstats_alloc_bytes_total")
	cpu, cpuErr := cpuTime(b.APIServerProcess())
	return cpu, allocatedBytes, errors.Join(err, cpuErr)
}

// changePods replaces one pod after another by an equal one, until ctx ends.
func (b *bench) changePods(ctx context.Context) error {
	pace := time.Tick(time.Second / changesPerSecond)
	for n := 0; ; n++ {
		select {
		case <-ctx.Done():
			return nil
		case <-pace:
		}
		w := synth.Workload(n % (b.pods / synth.Replicas))
		if err := synth.Put(context.WithoutCancel(ctx), b.Store, w.Pod(1, w.PodName(1))); err != nil {
			return err
		}
	}
}
