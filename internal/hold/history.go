package hold

import (
	"maps"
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

	// ignoreWindow is how long after a client's first query its holds may end without a reply. Go and
	// glibc ask again after 5 s and give up after 10, so the hold of the second try ends with a reply.
	ignoreWindow = 8 * time.Second
	// maxIgnored is the number of addresses about which one client may be going without replies.
	maxIgnored = 16
)

// key is one client's interest in one address, or in one member's name.
type key struct {
	client netip.Addr
	addr   netip.Addr
	name   string
}

// entry is what has come of a key.
type entry struct {
	latestStart      uint64    // when a later start begins, the entry no longer says anything
	first            time.Time // when the first hold began
	lastUnsuccessful time.Time
	unsuccessful     int  // unsuccessful holds, of which those that overlap count once
	ranOut           bool // a hold has lasted to its deadline
}

// history remembers holds, so that an address that nobody is about to report does not delay its client again and again.
type history struct {
	// mu guards the rest.
	mu      sync.Mutex
	entries *simplelru.LRU[key, *entry]
	ignored *simplelru.LRU[netip.Addr, map[netip.Addr]time.Time] // by client and address, the end of the ignoreWindow
}

func newHistory() *history {
	// These fail only for a size below 1.
	entries, _ := simplelru.NewLRU[key, *entry](maxRemembered, nil)
	ignored, _ := simplelru.NewLRU[netip.Addr, map[netip.Addr]time.Time](maxHeld, nil)
	return &history{entries: entries, ignored: ignored}
}

// recall returns the zero entry if there is none, or if it is older than historyTTL or than latestStart.
func (h *history) recall(a key, latestStart uint64) entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.currentLocked(a, latestStart); p != nil {
		return *p
	}
	return entry{}
}

func (h *history) currentLocked(a key, latestStart uint64) *entry {
	p, ok := h.entries.Get(a)
	if !ok || p.latestStart < latestStart || time.Since(p.first) >= historyTTL && time.Since(p.lastUnsuccessful) >= historyTTL {
		return nil
	}
	return p
}

// open notes that a hold begins, and returns when the first one did.
func (h *history) open(a key, latestStart uint64, began time.Time) (first time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.currentLocked(a, latestStart)
	if p == nil {
		p = &entry{latestStart: latestStart, first: began}
		h.entries.Add(a, p)
	}
	return p.first
}

// close notes how a hold has ended.
func (h *history) close(a key, began time.Time, result Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, ok := h.entries.Get(a)
	if !ok || began.Before(p.first) { // the hold belongs to an entry that has been forgotten
		return
	}
	switch result {
	case Member, Other:
		h.entries.Remove(a)
	case Timeout, Settled:
		p.ranOut = p.ranOut || result == Timeout
		if !began.Before(p.lastUnsuccessful) {
			p.unsuccessful, p.lastUnsuccessful = p.unsuccessful+1, time.Now()
		}
	}
}

// ignore reports whether a hold that ran out at deadline may end without a reply, and if so counts it.
func (h *history) ignore(a key, deadline time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, ok := h.entries.Get(a)
	if !ok || deadline.Sub(p.first) > ignoreWindow {
		return false
	}
	windows, ok := h.ignored.Get(a.client)
	if !ok {
		windows = map[netip.Addr]time.Time{}
		h.ignored.Add(a.client, windows)
	}
	maps.DeleteFunc(windows, func(addr netip.Addr, end time.Time) bool { return addr == a.addr || end.Before(deadline) })
	if len(windows) >= maxIgnored {
		return false
	}
	windows[a.addr] = p.first.Add(ignoreWindow)
	return true
}
