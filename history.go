package podptr

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// memory is as long as one stuck member can count as starting.
	memory = 10 * time.Minute
	// maxRemembered entries take about 2 MiB.
	maxRemembered = 8192

	// ignoreWindow is how long after an asker's first query its holds may end without a reply. Go and
	// glibc ask again after 5 s and give up after 10, so the hold of the second try ends with a reply.
	ignoreWindow = 8 * time.Second
	// maxIgnored is the number of addresses about which one asker may be going without replies.
	maxIgnored = 16
)

// asking is one asker's interest in one address, or in one member's name.
type asking struct {
	asker netip.Addr
	addr  netip.Addr
	name  string
}

// past is what has come of an asking.
type past struct {
	latestStart uint64    // when a later start begins, the past no longer says anything
	first       time.Time // when the first hold began
	lastStrike  time.Time
	strikes     int  // holds in vain, of which those that overlap count once
	ranOut      bool // a hold has lasted to its deadline
}

// history remembers holds, so that an address that nobody is about to report does not delay its asker again and again.
type history struct {
	// mu guards the rest.
	mu      sync.Mutex
	pasts   *simplelru.LRU[asking, *past]
	ignored *simplelru.LRU[netip.Addr, map[netip.Addr]time.Time] // by asker and address, the end of the ignoreWindow
}

func newHistory() *history {
	// These fail only for a size below 1.
	pasts, _ := simplelru.NewLRU[asking, *past](maxRemembered, nil)
	ignored, _ := simplelru.NewLRU[netip.Addr, map[netip.Addr]time.Time](maxHeld, nil)
	return &history{pasts: pasts, ignored: ignored}
}

// recall returns the zero past if there is none, or if it is older than memory or than latestStart.
func (h *history) recall(a asking, latestStart uint64) past {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.currentLocked(a, latestStart); p != nil {
		return *p
	}
	return past{}
}

func (h *history) currentLocked(a asking, latestStart uint64) *past {
	p, ok := h.pasts.Get(a)
	if !ok || p.latestStart < latestStart || time.Since(p.first) >= memory && time.Since(p.lastStrike) >= memory {
		return nil
	}
	return p
}

// open notes that a hold begins, and returns when the first one did.
func (h *history) open(a asking, latestStart uint64, began time.Time) (first time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.currentLocked(a, latestStart)
	if p == nil {
		p = &past{latestStart: latestStart, first: began}
		h.pasts.Add(a, p)
	}
	return p.first
}

// close notes how a hold has ended.
func (h *history) close(a asking, began time.Time, result outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, ok := h.pasts.Get(a)
	if !ok || began.Before(p.first) { // the hold belongs to a past that has been forgotten
		return
	}
	switch result {
	case outcomeMember, outcomeOther:
		h.pasts.Remove(a)
	case outcomeTimeout, outcomeSettled:
		p.ranOut = p.ranOut || result == outcomeTimeout
		if !began.Before(p.lastStrike) {
			p.strikes, p.lastStrike = p.strikes+1, time.Now()
		}
	}
}

// ignore reports whether a hold that ran out at deadline may end without a reply, and if so counts it.
func (h *history) ignore(a asking, deadline time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, ok := h.pasts.Get(a)
	if !ok || deadline.Sub(p.first) > ignoreWindow {
		return false
	}
	windows, ok := h.ignored.Get(a.asker)
	if !ok {
		windows = map[netip.Addr]time.Time{}
		h.ignored.Add(a.asker, windows)
	}
	maps.DeleteFunc(windows, func(addr netip.Addr, end time.Time) bool { return addr == a.addr || end.Before(deadline) })
	if len(windows) >= maxIgnored {
		return false
	}
	windows[a.addr] = p.first.Add(ignoreWindow)
	return true
}
