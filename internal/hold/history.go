package hold

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// historyTTL is as long as one stuck member can count as starting.
	historyTTL = 10 * time.Minute
	// maxRemembered entries take about 2 MiB.
	maxRemembered = 8192
)

// key is one client's interest in one address, or in one member's name.
type key struct {
	client netip.Addr
	addr   netip.Addr
	name   string
}

// entry is what has come of the holds for one key.
type entry struct {
	latestStart      uint64    // when a later start begins, the entry no longer says anything
	first            time.Time // when the first hold began
	lastUnsuccessful time.Time
	unsuccessful     int  // holds that ran out or were settled; those that overlap count once
	assumed          bool // the assume option has answered
}

// history remembers holds, so that an address that nobody is about to report does not delay its client again and again.
type history struct {
	mu      sync.Mutex // guards entries
	entries *simplelru.LRU[key, *entry]
}

func newHistory() *history {
	entries, _ := simplelru.NewLRU[key, *entry](maxRemembered, nil) // fails only for a size below 1
	return &history{entries: entries}
}

// recall returns the zero entry if there is none, or if it is older than historyTTL or than latestStart.
func (h *history) recall(k key, latestStart uint64) entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.currentLocked(k, latestStart); e != nil {
		return *e
	}
	return entry{}
}

func (h *history) currentLocked(k key, latestStart uint64) *entry {
	e, ok := h.entries.Get(k)
	if !ok || e.latestStart < latestStart || time.Since(e.first) >= historyTTL && time.Since(e.lastUnsuccessful) >= historyTTL {
		return nil
	}
	return e
}

// open notes that a hold begins, and returns when the first one did.
func (h *history) open(k key, latestStart uint64, began time.Time) (first time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.currentLocked(k, latestStart)
	if e == nil {
		e = &entry{latestStart: latestStart, first: began}
		h.entries.Add(k, e)
	}
	return e.first
}

// close notes how a hold has ended.
func (h *history) close(k key, began time.Time, outcome Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e, ok := h.entries.Get(k)
	if !ok || began.Before(e.first) { // the hold belongs to an entry that has been forgotten
		return
	}
	switch outcome {
	case Member, Other:
		h.entries.Remove(k)
	case Timeout, Idle, Assumed, Settled:
		e.assumed = e.assumed || outcome == Assumed
		if !began.Before(e.lastUnsuccessful) {
			e.unsuccessful, e.lastUnsuccessful = e.unsuccessful+1, time.Now()
		}
	}
}
