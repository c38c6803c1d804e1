package podptr

import (
	"context"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// maxTightHeap covers the first list of the largest cluster, and ends the extra work where none succeeds.
const maxTightHeap = 2 * time.Minute

// tightHeap is held by the one caller of tightenHeap that has changed the collector's setting.
var tightHeap sync.Mutex

// tightenHeap halves GOGC until synced is true or ctx ends, and then restores it.
//
// The collector lets the heap double from what it last found alive, which at start-up includes the
// kubernetes plugin's half-read lists. Stock then falls quiet and never uses that room, but the
// garbage of our list would fill it, and raise the process's peak by a third.
func tightenHeap(ctx context.Context, synced func() bool) {
	if !tightHeap.TryLock() {
		return
	}
	defer tightHeap.Unlock()
	percent := debug.SetGCPercent(100) // returns the old setting
	defer debug.SetGCPercent(percent)
	debug.SetGCPercent(min(percent, percent/2)) // "off" is -1, and stays

	// The error says only that ctx or the time has ended.
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, maxTightHeap, true,
		func(context.Context) (bool, error) { return synced(), nil })
}
