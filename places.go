package podptr

import (
	"net/netip"
	"sync"
)

const (
	// maxHeld bounds memory, at about 25 KiB a query.
	maxHeld = 512
	// maxHeldShared is for relays and for holds of names together, and keeps the rest for pods that ask for themselves.
	maxHeldShared = 384
	// maxHeldNames keeps the many clients of a restarting member from taking the relays' places.
	maxHeldNames = 128
	// maxHeldAlike is for one pod, for one address behind one relay, and for one asker's holds of names.
	maxHeldAlike = 64
)

// place is what a held query takes. Equal places count against maxHeldAlike.
type place struct {
	asker  netip.Addr
	addr   netip.Addr // only for a relay, behind which a busy pod must not crowd out a join
	shared bool
	name   bool
}

func addressPlace(a asking, relay bool) place {
	if relay {
		return place{asker: a.asker, addr: a.addr, shared: true}
	}
	return place{asker: a.asker}
}

func namePlace(a asking) place { return place{asker: a.asker, shared: true, name: true} }

// places limits how many queries are held at a time.
type places struct {
	// mu guards the rest.
	mu                   sync.Mutex
	total, shared, names int
	alike                map[place]int
}

func newPlaces() *places { return &places{alike: map[place]int{}} }

// take reports whether there was room. leave gives the place back.
func (s *places) take(p place) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.total >= maxHeld || p.shared && s.shared >= maxHeldShared || p.name && s.names >= maxHeldNames || s.alike[p] >= maxHeldAlike {
		return false
	}
	s.addLocked(p, +1)
	return true
}

func (s *places) leave(p place) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addLocked(p, -1)
}

func (s *places) addLocked(p place, n int) {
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
