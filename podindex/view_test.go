package podindex

import (
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
)

// populated is an index in which every tenth pod is a member, with a Service for every three pods.
type populated struct {
	*Index
	pods     driver[*corev1.Pod, *pod]
	services driver[*corev1.Service, *service]
	list     []*corev1.Pod
}

func nthAddr(first byte, i int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, first + byte(i>>16), byte(i >> 8), byte(i)})
}

func populate(tb testing.TB, size int) *populated {
	tb.Helper()
	ix := newIndex()
	c := &populated{Index: ix, pods: podDriver(tb, ix), services: serviceDriver(tb, ix)}
	var services []*corev1.Service
	for i := range size {
		namespace, set := fmt.Sprint("ns", i/300), fmt.Sprint("set", i/30)
		p := fixture.Pod(namespace, fmt.Sprint("pod", i), nthAddr(0, i).String())
		if i%10 == 0 {
			p = fixture.Member(namespace, set, p.Name, p.Status.PodIP)
		}
		c.list = append(c.list, fixture.With(p, fixture.OnNode(nthAddr(200, i/30).String())))
		if i%30 == 0 {
			services = append(services, fixture.Headless(namespace, set))
		} else if i%3 == 0 {
			services = append(services, fixture.Service(namespace, p.Name, nthAddr(96, i).String()))
		}
	}
	c.services.relist(services)
	c.pods.relist(c.list)
	return c
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestMissesDoNotAllocate(t *testing.T) {
	view := populate(t, 300).View(everyService, noService)
	if got := view.Lookup(nthAddr(0, 10)).Member().Name; got != "pod10.set0.ns0" {
		t.Fatalf("got member %q", got)
	}
	allocs := testing.AllocsPerRun(100, func() {
		view.Lookup(nthAddr(0, 11))
		view.Lookup(nthAddr(9, 0))
		view.Addresses("WWW.example.default")
	})
	if allocs != 0 {
		t.Errorf("got %v allocations, want 0", allocs)
	}
}

func TestHiddenStartsAreNotLookedAtForEachQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := populate(t, 30)
		for i := range 3000 {
			name := fmt.Sprint("hidden", i)
			c.services.update(fixture.Headless("ns0", name))
			c.pods.update(fixture.With(fixture.Member("ns0", name, name), fixture.OnNode("192.168.0.1")))
		}
		calls, shown := 0, ""
		view := c.View(func(_, service string) bool { calls++; return service == shown }, noService)
		for range 100 {
			view.Client(netip.MustParseAddr("192.168.0.1"))
			if view.Starts().Any {
				t.Fatal("a hidden member counts as starting")
			}
		}
		if calls != 3000 {
			t.Errorf("the filter was asked %d times, want once for each Service", calls)
		}
		shown = "hidden7" // as when the kubernetes plugin sees a new label
		if time.Sleep(summaryLifetime); !view.Starts().Any {
			t.Error("a change of the filter goes unnoticed")
		}
	})
}

func bySize(b *testing.B, bench func(b *testing.B, c *populated, size int)) {
	b.Helper()
	for _, size := range []int{1500, 15_000, 150_000} {
		b.Run(fmt.Sprint(size, "pods"), func(b *testing.B) {
			c := populate(b, size)
			runtime.GC()
			b.ReportAllocs()
			bench(b, c, size)
		})
	}
}

// BenchmarkLookup asks for the same 150 members at each size, and then for all in a scattered
// order, which adds the processor's cache misses.
func BenchmarkLookup(b *testing.B) {
	for _, spread := range []string{"hot", "scattered"} {
		b.Run(spread, func(b *testing.B) {
			bySize(b, func(b *testing.B, c *populated, size int) {
				view, members := c.View(everyService, noService), map[string]int{"hot": 150, "scattered": size / 10}[spread]
				for i := 0; b.Loop(); i = (i + 7919) % members {
					view.Lookup(nthAddr(0, 10*i))
				}
			})
		})
	}
}

// BenchmarkLookupDuringRelist reports the slow end of lookups while relists run back to back.
func BenchmarkLookupDuringRelist(b *testing.B) {
	bySize(b, func(b *testing.B, c *populated, _ int) {
		var done atomic.Bool
		var wg sync.WaitGroup
		wg.Go(func() {
			for !done.Load() {
				c.pods.relist(c.list)
			}
		})
		view := c.View(everyService, noService)
		var took []time.Duration
		for b.Loop() {
			start := time.Now()
			member := view.Lookup(nthAddr(0, 10)).Member()
			took = append(took, time.Since(start))
			if member.Name == "" {
				b.Fatal("a relist lost a member")
			}
		}
		done.Store(true)
		wg.Wait()
		slices.Sort(took)
		b.ReportMetric(float64(took[len(took)*999/1000]), "p99.9-ns")
	})
}

func BenchmarkPodEvent(b *testing.B) {
	bySize(b, func(b *testing.B, c *populated, _ int) {
		member := fixture.Member("ns0", "set0", "new", "10.250.0.1")
		versions := []*corev1.Pod{member, fixture.WithAddrs(member, "10.250.0.2")}
		for i := 0; b.Loop(); i++ {
			c.pods.update(versions[i%2])
		}
	})
}

// BenchmarkServiceEvent changes a selector, so that three pods join and leave in turn.
func BenchmarkServiceEvent(b *testing.B) {
	bySize(b, func(b *testing.B, c *populated, _ int) {
		svc := fixture.Headless("ns0", "set0")
		other := fixture.With(svc.DeepCopy(), func(s *corev1.Service) { s.Spec.Selector["app"] = "other" })
		for i := 0; b.Loop(); i++ {
			c.services.update([]*corev1.Service{svc, other}[i%2])
		}
	})
}
