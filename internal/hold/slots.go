package hold

import (
	"net/netip"
	"sync"
)

const (
	// maxHeld bounds memory, at about 25 KiB a query.
	maxHeld = 512
	// maxHeldShared is for forwarders and for holds of names together, and keeps the rest for pods that ask for themselves.
	maxHeldShared = 384
	// maxHeldNames keeps the many clients of a restarting member from taking the forwarders' slots.
	maxHeldNames = 128
	// maxHeldAlike is for one pod, for one address behind one forwarder, and for one client's holds of names.
	maxHeldAlike = 64
)

// slot is what a held query takes. Equal slots count against maxHeldAlike.
type slot struct {
	client netip.Addr
	addr   netip.Addr // only for a forwarder, behind which a busy pod must not crowd out a join
	shared bool
	name   bool
}

func addressSlot(a key, forwards bool) slot {
	if forwards {
		return slot{client: a.client, addr: a.addr, shared: true}
	}
	return slot{client: a.client}
}

func nameSlot(a key) slot { return slot{client: a.client, shared: true, name: true} }

// slots limits how many queries are held at a time.
type slots struct {
	// mu guards the rest.
	mu                   sync.Mutex
	total, shared, names int
	alike                map[slot]int
}

func newSlots() *slots { return &slots{alike: map[slot]int{}} }

// take reports whether there was room. leave gives the slot back.
func (s *slots) take(p slot) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.total >= maxHeld || p.shared && s.shared >= maxHeldShared || p.name && s.names >= maxHeldNames || s.alike[p] >= maxHeldAlike {
		return false
	}
	s.addLocked(p, +1)
	return true
}

func (s *slots) leave(p slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addLocked(p, -1)
}

func (s *slots) addLocked(p slot, n int) {
	s.total += n
	if p.shared {
		s.shared += n
	}
	if p.name {
		s.names += n
	}
	if s.alike[p] += n; s.alike[p] == 0 {
		delete(s.alike, p)
	}
}
