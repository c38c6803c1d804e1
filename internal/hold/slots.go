package hold

import (
	"net/netip"
	"sync"
)

// pool is a number of slots. A held query takes one slot in each of several pools.
type pool struct {
	name string
	size int
	of   key // set where each client, or each client and address, has a pool of its own
}

var (
	// allHolds bounds memory, at about 25 KiB a query.
	allHolds = pool{name: "all", size: 512}
	// forwardersAndNames keeps the rest for pods that ask for themselves.
	forwardersAndNames = pool{name: "forwarders and names", size: 384}

	// These four keep room for the first query about an address, which is the one that a join depends on.
	// Members that redial, clients of a restarting member and scans of the pod network would otherwise take it.
	furtherQueries = pool{name: "further", size: 128} // the client is already held for the address
	retries        = pool{name: "retries", size: 128} // a forwarder has been held for it without success
	idleHolds      = pool{name: "idle", size: 128}    // nobody is starting in the etcd member's Service
	names          = pool{name: "names", size: 128}
)

// perClient is the most that one client may take of a kind of slot.
const perClient = 64

func ownPool(name string, client netip.Addr) pool {
	return pool{name: name, size: perClient, of: key{client: client}}
}

// slots limits how many queries are held at a time.
type slots struct {
	mu    sync.Mutex // guards taken
	taken map[pool]int
}

func newSlots() *slots { return &slots{taken: map[pool]int{}} }

// forAddress takes the slots for a PTR query. It returns the function that gives them back, or nil if there is no room.
func (s *slots) forAddress(k key, now situation) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pools, first := []pool{allHolds}, pool{name: "first", size: 1, of: k}
	switch {
	case now.role == forwarder:
		pools = append(pools, forwardersAndNames)
	case now.idle():
		pools = append(pools, idleHolds)
	}
	switch {
	case s.taken[first] > 0:
		pools = append(pools, furtherQueries, pool{name: "further", size: perClient, of: k})
	case now.role != forwarder: // a forwarder has no limit of its own, or a busy pod behind it would crowd out a join
		pools = append(pools, first, ownPool("addresses", k.client))
	case now.unsuccessful > 0:
		pools = append(pools, first, retries)
	default:
		pools = append(pools, first)
	}
	return s.takeLocked(pools...)
}

// forName is forAddress for an A or AAAA query.
func (s *slots) forName(client netip.Addr) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(allHolds, forwardersAndNames, names, ownPool("names", client))
}

func (s *slots) takeLocked(pools ...pool) (release func()) {
	for _, p := range pools {
		if s.taken[p] >= p.size {
			return nil
		}
	}
	for _, p := range pools {
		s.taken[p]++
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range pools {
			if s.taken[p]--; s.taken[p] == 0 {
				delete(s.taken, p)
			}
		}
	}
}
