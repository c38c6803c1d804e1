package podindex

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestMain(m *testing.M) {
	fakeapi.DropErrorHandlers()
	m.Run()
}

func everyService(string, string) bool { return true }
func noService(string, string) bool    { return false }

// live is an index that follows a stand-in server. It needs a synctest bubble.
type live struct {
	*Index
	t   *testing.T
	api *fakeapi.Server

	mu    sync.Mutex
	lines []string
}

func (l *live) Infof(format string, args ...any) { l.Warningf(format, args...) }

func (l *live) Warningf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func follow(t *testing.T, faults fakeapi.Faults, objects ...fakeapi.Object) *live {
	l := &live{t: t, api: fakeapi.New(objects...)}
	l.api.Apply(fixture.Headless("db", "etcd"))
	l.api.SetFaults(faults)
	config, stopAPI := l.api.InMemory()
	var err error
	if l.Index, err = New(config, l); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { l.Run(ctx) })
	t.Cleanup(func() { cancel(); wg.Wait(); stopAPI() })
	synctest.Wait()
	return l
}

func (l *live) after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (l *live) wantName(addr, want string) {
	l.t.Helper()
	if got := l.View(everyService, noService).Lookup(netip.MustParseAddr(addr)).Member().Name; got != want {
		l.t.Errorf("%s: got %q, want %q", addr, got, want)
	}
}

func (l *live) wantState(synced, healthy bool) {
	l.t.Helper()
	if l.Synced() != synced || l.Healthy() != healthy {
		l.t.Errorf("got synced %v and healthy %v, want %v and %v", l.Synced(), l.Healthy(), synced, healthy)
	}
}

// wantLog expects exactly one line for each of parts.
func (l *live) wantLog(parts ...string) {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.EqualFunc(l.lines, parts, strings.Contains) {
		l.t.Errorf("got log %q, want lines with %q", l.lines, parts)
	}
}

func (l *live) podLists() (lists int) {
	for _, r := range l.api.Requests("podptr") {
		if r.Resource == "pods" && !r.Options.Watch && !r.Refused {
			lists++
			if r.Options.ResourceVersion != "" || r.Options.Limit == 0 {
				l.t.Errorf("a list with %+v would return every pod at once", r.Options)
			}
		}
	}
	return lists
}

func TestFirstList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pods = 2*maxPageObjects + 1
		var objects []fakeapi.Object
		for i := range pods {
			objects = append(objects, fixture.Member("db", "etcd", fmt.Sprint("etcd-", i), fmt.Sprintf("10.1.%d.%d", i/256, i%256)))
		}
		l := follow(t, fakeapi.Faults{}, objects...)
		l.wantState(true, true)
		l.wantLog("Synced")
		if got, _ := l.View(everyService, noService).Count(); got != pods {
			t.Errorf("got %d members, want %d", got, pods)
		}
		if got, want := l.podLists(), 3; got != want {
			t.Errorf("got %d list calls, want %d", got, want)
		}

		l.wantName("10.1.0.7", "etcd-7.etcd.db")
		l.api.Apply(fixture.With(objects[7].(*corev1.Pod), func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }))
		synctest.Wait()
		l.wantName("10.1.0.7", "")
	})
}

func TestOddPodsHarmNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		uid := func(uid types.UID) func(*corev1.Pod) { return func(p *corev1.Pod) { p.UID = uid } }
		l := follow(t, fakeapi.Faults{},
			fixture.Member("db", "etcd", "unparsable", "10.1.0.256"),
			fixture.Member("db", "etcd", "unspecified", "0.0.0.0", "::"),
			fixture.Member("db", "etcd", "zoned", "fe80::1%eth0"),
			fixture.Member("db", "etcd", strings.Repeat("x", 64), "10.1.0.1"),
			fixture.Member("db", "etcd", "half", "nonsense", "fd00::2"),
			fixture.Member("db", "etcd", "mapped", "::ffff:10.1.0.3"),
			fixture.With(fixture.Member("db", "etcd", "opaque-uid", "10.1.0.4"), uid("4")),
			fixture.With(fixture.Member("db", "etcd", "no-uid-a", "10.1.0.5"), uid("")),
			fixture.With(fixture.Member("db", "etcd", "no-uid-b", "10.1.0.6"), uid("")),
		)
		for addr, want := range map[string]string{
			"0.0.0.0": "", "::": "", "fe80::1": "", "10.1.0.1": "",
			"fd00::2": "half.etcd.db", "10.1.0.3": "mapped.etcd.db", "10.1.0.4": "opaque-uid.etcd.db",
			"10.1.0.5": "no-uid-a.etcd.db", "10.1.0.6": "no-uid-b.etcd.db",
		} {
			l.wantName(addr, want)
		}
		if members, starting := l.View(everyService, noService).Count(); members != 5 || starting != 0 {
			t.Errorf("got %d members, %d starting; want 5, 0", members, starting)
		}
	})
}

func TestPagesAreBoundedInBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Small pods come first, so that the large ones are a surprise. One exceeds a page by itself.
		sizes := slices.Concat(make([]int, 300), slices.Repeat([]int{400 << 10}, 20), []int{maxPageBytes}, make([]int, 1000))
		var objects []fakeapi.Object
		for i, size := range sizes {
			p := fixture.Member("db", "etcd", fmt.Sprintf("etcd-%04d", i), nthAddr(0, i).String())
			p.Annotations = map[string]string{"bulk": strings.Repeat("x", size)}
			objects = append(objects, p)
		}
		l := follow(t, fakeapi.Faults{}, objects...)
		l.wantState(true, true)
		l.wantLog("Synced")
		if got, _ := l.View(everyService, noService).Count(); got != len(sizes) {
			t.Errorf("got %d members, want %d", got, len(sizes))
		}
		var limits []int64
		for _, r := range l.api.Requests("podptr") {
			if r.Resource == "pods" && !r.Options.Watch {
				limits = append(limits, r.Options.Limit)
			}
		}
		if slices.Min(limits) != 1 || limits[len(limits)-1] != maxPageObjects || len(limits) > 50 {
			t.Errorf("got pages of %v, want them to shrink to one pod and grow back", limits)
		}
	})
}
