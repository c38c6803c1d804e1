package podptr

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func gcPercent() int {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

func TestTightHeapAlwaysEnds(t *testing.T) {
	// An earlier test's index may still be stopping.
	tightHeap.Lock()
	defer debug.SetGCPercent(gcPercent())
	tightHeap.Unlock()

	for _, tc := range []struct {
		end            string
		before, during int
	}{{"sync", 100, 50}, {"stop", 400, 200}, {"time", 100, 50}, {"sync", -1, -1}} {
		synctest.Test(t, func(t *testing.T) {
			debug.SetGCPercent(tc.before)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var synced atomic.Bool
			for range 2 { // two API connections
				go tightenHeap(ctx, synced.Load)
			}
			time.Sleep(time.Second)
			if got := gcPercent(); got != tc.during {
				t.Errorf("%+v: GOGC is %d during the list", tc, got)
			}
			switch tc.end {
			case "sync":
				synced.Store(true)
			case "stop":
				stop()
			case "time":
				time.Sleep(maxTightHeap)
			}
			time.Sleep(time.Second)
			if got := gcPercent(); got != tc.before {
				t.Errorf("%+v: GOGC is %d afterwards", tc, got)
			}
		})
	}
}
