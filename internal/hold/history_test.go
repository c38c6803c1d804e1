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
		h.open(key{client: addr, addr: addr}, 0, now)
	}
	if h.entries.Len() != maxRemembered {
		t.Errorf("has %d entries, want %d", h.entries.Len(), maxRemembered)
	}
}
