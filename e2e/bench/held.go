package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"

	"golang.org/x/sync/errgroup"
)

const (
	startingMembers = 3000
	// heldPerSecond keeps a forwarder, whose holds last 1.8 s, within the queries that podptr holds at a time.
	heldPerSecond = 150
	heldPerRound  = 3 * heldPerSecond
)

// held compares the CPU for a forwarder's PTR queries about unassigned addresses, while many etcd members are
// starting. podptr holds each until its time is up. All servers get the same queries at the same moments.
func (b *bench) held(ctx context.Context) (err error) {
	objects := startingEtcds()
	if err := synth.Put(ctx, b.Store, objects...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, synth.Delete(ctx, b.Store, objects...)) }()
	compared := variants()
	servers, stop, err := b.startAll(ctx, compared)
	if err != nil {
		return err
	}
	defer stop()
	podptr := servers[1]
	if err := probe.AwaitMetric(ctx, podptr, probe.Starting, startingMembers); err != nil {
		return err
	}

	cpu := make([][]float64, len(servers))
	for round := range *starts {
		micros := make([]float64, len(servers))
		var group errgroup.Group
		for i, d := range servers {
			group.Go(func() (err error) {
				micros[i], err = b.askAboutUnassigned(d, round)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for i := range servers {
			cpu[i] = append(cpu[i], micros[i])
		}
	}
	// A query that found no room to wait would be cheap.
	if err := probe.AwaitMetric(ctx, podptr, probe.Waits("timeout"), float64(*starts*heldPerRound)); err != nil {
		return err
	}
	report(fmt.Sprintf("held PTR queries with %d members starting: server CPU per query, µs", startingMembers), compared, cpu)
	return nil
}

// startingEtcds returns etcd Services, none of whose members has an address yet.
func startingEtcds() (objects []synth.Object) {
	for i := range startingMembers / synth.Replicas {
		svc := synth.Headless("default", fmt.Sprint("starting-", i), synth.EtcdPort)
		objects = append(objects, svc)
		for replica := range synth.Replicas {
			objects = append(objects, synth.Member(svc.Namespace, svc.Name, fmt.Sprint(svc.Name, "-", replica)))
		}
	}
	return objects
}

// askAboutUnassigned asks about addresses that no earlier round has, and returns the server's CPU for each query.
func (b *bench) askAboutUnassigned(d *lab.CoreDNS, round int) (cpuMicros float64, err error) {
	before, err := cpuTime(d.Process)
	if err != nil {
		return 0, err
	}
	var queries errgroup.Group
	pace := time.Tick(time.Second / heldPerSecond)
	for i := range heldPerRound {
		<-pace
		n := b.pods + round*heldPerRound + i
		addr := synth.Workload(n / synth.Replicas).Addr(n % synth.Replicas)
		queries.Go(func() error { return probe.Client{Server: d.Addr}.Expect(probe.PTR(addr), "NXDOMAIN") })
	}
	if err := queries.Wait(); err != nil {
		return 0, err
	}
	after, err := cpuTime(d.Process)
	return float64((after - before).Microseconds()) / heldPerRound, err
}
