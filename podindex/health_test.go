package podindex

import (
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"
)

func TestOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gone := fixture.Member("db", "etcd", "etcd-0", "10.1.0.1")
		l := follow(t, fakeapi.Faults{}, gone, fixture.Member("db", "etcd", "etcd-1", "10.1.0.2"))

		l.api.SetFaults(fakeapi.Faults{Down: true})
		l.api.Delete(gone)
		l.api.Apply(fixture.Member("db", "etcd", "etcd-1", "10.1.0.3"))
		l.api.Compact()
		synctest.Wait()
		l.wantState(true, false)
		l.after(10 * time.Minute)
		l.wantState(true, false)
		l.wantName("10.1.0.1", "etcd-0.etcd.db")

		// A server that is starting forbids everything for a moment, which is not worth a line.
		l.api.SetFaults(fakeapi.Faults{Forbid: "pods"})
		l.after(3 * time.Second)
		l.api.SetFaults(fakeapi.Faults{})
		l.after(10 * time.Second)
		l.wantState(true, true)
		l.wantName("10.1.0.1", "")
		l.wantName("10.1.0.2", "")
		l.wantName("10.1.0.3", "etcd-1.etcd.db")
		l.wantLog("Synced", "check that the API server is up", "again")
	})
}

func TestMissingPermission(t *testing.T) {
	for _, forbid := range []string{"pods", "services", "watch pods", "list pods"} {
		t.Run(forbid, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := follow(t, fakeapi.Faults{Forbid: forbid}, fixture.Member("db", "etcd", "etcd-0", "10.1.0.1"))
				l.after(10 * time.Minute)
				l.wantState(false, false)
				if got := l.podLists(); got > 1 {
					t.Errorf("listed all pods %d needless times", got)
				}
				l.api.SetFaults(fakeapi.Faults{})
				l.after(time.Minute + 2*probation) // client-go's longest backoff
				l.wantState(true, true)
				l.wantName("10.1.0.1", "etcd-0.etcd.db")
				l.wantLog("grant list and watch on pods and services", "Synced")
			})
		})
	}
}

func TestLastingChangeOfCauseIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := follow(t, fakeapi.Faults{Down: true})
		l.api.SetFaults(fakeapi.Faults{Forbid: "pods"})
		l.after(time.Minute)
		l.wantLog("check that the API server is up", "grant list and watch")
	})
}

// wantUnhealthyFor samples the health ten times a second.
func (l *live) wantUnhealthyFor(d time.Duration) {
	l.t.Helper()
	for start := time.Now(); time.Since(start) < d; {
		if l.after(100 * time.Millisecond); l.Healthy() {
			l.t.Fatalf("healthy after %v", time.Since(start))
		}
	}
}

// podRequests counts the pods' lists and watches.
func (l *live) podRequests() (lists, watches int) {
	for _, r := range l.api.Requests("podptr") {
		switch {
		case r.Resource != "pods":
		case r.Options.Watch:
			watches++
		default:
			lists++
		}
	}
	return lists, watches
}

func TestBrokenWatchIsResumedWithoutAList(t *testing.T) {
	for name, broken := range map[string]fakeapi.Faults{
		"ends at once": {Watches: fakeapi.WatchEnds}, "error event": {Watches: fakeapi.WatchFails}, "429": {Throttle: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := follow(t, fakeapi.Faults{})
				l.after(time.Minute)
				listsBefore, _ := l.podRequests()
				l.api.SetFaults(fakeapi.Faults{Watches: fakeapi.WatchEnds})
				synctest.Wait()
				l.api.SetFaults(broken)
				l.api.Apply(fixture.Member("db", "etcd", "etcd-0", "10.1.0.1"))
				l.wantUnhealthyFor(40 * time.Second)
				if lists, watches := l.podRequests(); lists != listsBefore || watches < 20 || watches > 44 {
					t.Errorf("got %d more lists and %d watches, want none and one every 1 to 2 s", lists-listsBefore, watches)
				}
				l.api.SetFaults(fakeapi.Faults{})
				l.after(3 * time.Second)
				l.wantState(true, true)
				l.wantName("10.1.0.1", "etcd-0.etcd.db")
				l.wantLog("Synced", "Cannot watch", "again")
			})
		})
	}
}

func TestListsInVainBackOff(t *testing.T) {
	for name, faults := range map[string]fakeapi.Faults{"410": {Watches: fakeapi.WatchIsGone}, "403": {Forbid: "pods"}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := follow(t, faults)
				l.wantUnhealthyFor(40 * time.Second)
				// Waits of at least 0.8, 1.6, 3.2, 6.4, 12.8 and 25.6 s leave six rounds.
				if lists, _ := l.podRequests(); lists < 2 || lists > 6 {
					t.Errorf("got %d lists", lists)
				}
			})
		})
	}
}

func TestUnhealthyUntilARelistIsIndexed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := follow(t, fakeapi.Faults{})
		l.after(time.Minute)
		// Hold up the relist where it reaches the index. A lock would stop the bubble's clock.
		proceed, pods := make(chan struct{}), l.sources[0].informer.(*podInformer)
		pods.replace = func(old, next *pod) { <-proceed; l.replacePod(old, next) }

		l.api.SetFaults(fakeapi.Faults{Down: true})
		l.api.Apply(fixture.Member("db", "etcd", "etcd-0", "10.1.0.1"))
		l.api.Compact()
		synctest.Wait()
		l.api.SetFaults(fakeapi.Faults{})
		l.wantUnhealthyFor(30 * time.Second)
		close(proceed)
		l.after(probation)
		l.wantState(true, true)
		l.wantName("10.1.0.1", "etcd-0.etcd.db")
	})
}

func TestQuietClusterStaysHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := follow(t, fakeapi.Faults{})
		listsBefore, _ := l.podRequests()
		l.after(time.Hour)
		l.wantState(true, true)
		l.wantLog("Synced")
		if lists, _ := l.podRequests(); lists != listsBefore {
			t.Errorf("got %d more lists", lists-listsBefore)
		}
	})
}

func TestSilentWatchIsReopened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := follow(t, fakeapi.Faults{})
		l.api.SetFaults(fakeapi.Faults{Watches: fakeapi.WatchStalls})
		l.api.Apply(fixture.Member("db", "etcd", "etcd-0", "10.1.0.1"))
		l.after(3*time.Minute - time.Second)
		l.wantState(true, true)
		l.after(time.Second)
		l.wantUnhealthyFor(10 * time.Minute) // a new watch that stalls too proves nothing

		l.api.SetFaults(fakeapi.Faults{})
		l.after(2*time.Minute + probeLifetime + probation)
		l.wantState(true, true)
		l.wantName("10.1.0.1", "etcd-0.etcd.db")
		l.wantLog("Synced", "nothing has arrived for 3m0s", "again")
	})
}

func TestOnlyAnUnreachableServerIsRetriedWithoutBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := append(slices.Repeat([]error{&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}, 30), io.EOF)
		start := time.Now()
		err := onceConnected(t.Context(), func() (err error) {
			err, errs = errs[0], errs[1:]
			return err
		})
		if took := time.Since(start); !errors.Is(err, io.EOF) || took < 30*time.Second || took > time.Minute {
			t.Errorf("got %v after %v, want EOF after 30 pauses of 1 to 2 s", err, took)
		}
	})
}
