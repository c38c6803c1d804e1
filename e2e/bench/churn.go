package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	eventsPerSecond = 200
	churnedAddrs    = 100
)

// churn passes addresses from member to member, and checks that no answer names a member after its replacement.
func (b *bench) churn(ctx context.Context) error {
	d, err := b.startWithPprof(ctx, variant{"churn", lab.Binary("coredns"), withPodptr})
	if err != nil {
		return err
	}
	defer d.Kill()

	var events, answers, handovers atomic.Int64
	group, running := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(running)
	group.Go(func() error { return b.replacePods(running, &events) })
	group.Go(func() error { return checkOrder(running, d, &answers, &handovers) })
	group.Go(func() error {
		defer stop()
		fmt.Println("churn: time, pod events, RSS and live heap in MiB")
		for i := 1; i <= 10; i++ {
			select {
			case <-running.Done():
				return nil
			case <-time.After(*churnFor / 10):
			}
			rss, _, rssErr := probe.RSS(d)
			heap, heapErr := probe.LiveHeap(d)
			if err := errors.Join(rssErr, heapErr); err != nil {
				return err
			}
			fmt.Printf("  %6s %7d %6.1f %6.1f\n", *churnFor/10*time.Duration(i), events.Load(), rss, heap)
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if handovers.Load() == 0 {
		return errors.New("no answer showed an address changing hands")
	}
	fmt.Printf("churn: %d answers showed %d handovers, and none named a pod after its replacement\n", answers.Load(), handovers.Load())
	return nil
}

func churned(slot int) synth.Workload { return synth.Workload(10 * slot) }

// replacePods goes through a rolling update's events. The old pod stops and is deleted
// only after the new one has the address: the order in which a naive index goes wrong.
func (b *bench) replacePods(ctx context.Context, events *atomic.Int64) error {
	pace := time.NewTicker(time.Second / eventsPerSecond)
	defer pace.Stop()
	var current [churnedAddrs]*corev1.Pod
	for n := 0; ; n++ {
		slot, generation := n%churnedAddrs, n/churnedAddrs+1
		w := churned(slot)
		old, next := current[slot], w.Pod(0, fmt.Sprint("gen", generation, "-", slot))
		if old == nil {
			var err error
			if old, err = b.Client.CoreV1().Pods(w.Namespace()).Get(context.WithoutCancel(ctx), w.PodName(0), metav1.GetOptions{}); err != nil {
				return err
			}
		}
		old.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(30 * time.Second)))
		stopped := old.DeepCopy()
		stopped.Status.ContainerStatuses = nil
		for i, pod := range []synth.Object{old, fixture.WithAddrs(next), next, stopped, stopped} {
			select {
			case <-ctx.Done():
				return nil
			case <-pace.C:
			}
			write := synth.Put
			if i == 4 {
				write = synth.Delete
			}
			if err := write(context.WithoutCancel(ctx), b.Store, pod); err != nil {
				return err
			}
			events.Add(1)
		}
		current[slot] = next
	}
}

// checkOrder asks for each address in turn. Without podptr, CoreDNS would name the first pod throughout, since no
// controller updates the EndpointSlices, so a query that podptr passes on also counts as an outdated answer.
func checkOrder(ctx context.Context, d *lab.CoreDNS, answers, handovers *atomic.Int64) error {
	var newest [churnedAddrs]int
	for slot := 0; ctx.Err() == nil; slot = (slot + 1) % churnedAddrs {
		name, err := probe.Client{Server: d.Addr}.Ask(probe.PTR(churned(slot).Addr(0)))
		if err != nil {
			return err
		}
		number, _, _ := strings.Cut(strings.TrimPrefix(name, "gen"), "-")
		generation, _ := strconv.Atoi(number) // 0 for the first pod
		if generation < newest[slot] {
			return fmt.Errorf("got %s after generation %d", name, newest[slot])
		}
		if generation > newest[slot] {
			handovers.Add(1)
		}
		newest[slot] = generation
		answers.Add(1)
		time.Sleep(200 * time.Microsecond)
	}
	return nil
}
