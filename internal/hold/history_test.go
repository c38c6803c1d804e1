package hold

import (
	"net/netip"
	"testing"
	"time"
)

func TestHistoryIsBounded(t *testing.T) {
	h, addr, now := newHistory(), netip.MustParseAddr("10.0.0.0"), time.Now()
	for range 2 * maxRemembered {
		addr = addr.Next()
		a := key{client: addr, addr: addr}
		h.open(a, 0, now)
		h.ignore(a, now)
	}
	if h.entries.Len() != maxRemembered || h.ignored.Len() != maxHeld {
		t.Errorf("remembers %d keys and %d clients, want %d and %d", h.entries.Len(), h.ignored.Len(), maxRemembered, maxHeld)
	}
}
