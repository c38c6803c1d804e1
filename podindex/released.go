package podindex

import (
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// This file remembers which addresses members have given up. When another source still has
// such an address for the member's name, that source is the one that lags.

const (
	// releaseMemory is limited because the name may get its old address back while the index is behind.
	releaseMemory = 10 * time.Minute
	// maxReleases entries take about 1 MiB.
	maxReleases = 4096
)

// release is an address that a member's name has had.
type release struct {
	name string
	addr ip
}

func newReleases() *simplelru.LRU[release, time.Time] {
	releases, _ := simplelru.NewLRU[release, time.Time](maxReleases, nil) // fails only for a size below 1
	return releases
}

// noteReleases remembers each address that a member had in old and has not in next, which may be nil.
func (ix *Index) noteReleases(old, next *pod) {
	if old.candidate == nil || !old.candidate.member {
		return
	}
	for a := range old.addrs.all() {
		if next == nil || !slices.Contains(next.addrs[:], a) {
			ix.releases.Add(release{old.candidate.name, a}, time.Now())
		}
	}
}

// HasReleased reports whether the index has recently seen a pod with m's name give up addr.
func (v View) HasReleased(m Member, addr netip.Addr) bool {
	v.ix.mu.RLock()
	defer v.ix.mu.RUnlock()
	when, ok := v.ix.releases.Peek(release{m.Name, ipOf(addr)})
	return ok && time.Since(when) < releaseMemory
}
