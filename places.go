package podptr

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxWaiting bounds memory, at about 20 KiB a query, and keeps queries that are released
	// together under the max_concurrent 1000 of kubeadm's forward, which would refuse unrelated ones.
	maxWaiting = 512
	// maxWaitingRelays keeps places for peers, and maxWaitingPerAsker for other askers.
	maxWaitingRelays   = 384
	maxWaitingPerAsker = 64

	// An address that was waited for in vain maxStrikes times is not a starting pod's. Relays stop
	// waiting for it for strikeMemory, which is as long as one stuck member can count as starting.
	maxStrikes   = 3
	strikeMemory = 10 * time.Minute
	// maxStruck addresses are remembered, in under 1 MiB.
	maxStruck = 4096
)

// limits decides how many queries wait, and remembers the addresses that are not worth it.
type limits struct {
	// mu guards the rest.
	mu      sync.Mutex
	total   int
	relays  int
	byAsker map[netip.Addr]int
	strikes *simplelru.LRU[netip.Addr, strikes]
}

type strikes struct {
	count   int
	expires time.Time
}

func newLimits() *limits {
	lru, _ := simplelru.NewLRU[netip.Addr, strikes](maxStruck, nil) // fails only for a size below 1
	return &limits{byAsker: map[netip.Addr]int{}, strikes: lru}
}

// enter takes a place for who, if there is one. leave gives it back.
func (l *limits) enter(who asker) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total >= maxWaiting || who.relay && l.relays >= maxWaitingRelays || l.byAsker[who.addr] >= maxWaitingPerAsker {
		return false
	}
	l.addLocked(who, +1)
	return true
}

func (l *limits) leave(who asker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addLocked(who, -1)
}

func (l *limits) addLocked(who asker, n int) {
	l.total += n
	if who.relay {
		l.relays += n
	}
	if l.byAsker[who.addr] += n; l.byAsker[who.addr] == 0 {
		delete(l.byAsker, who.addr)
	}
}

func (l *limits) strike(addr netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.strikesLocked(addr); n < maxStrikes {
		l.strikes.Add(addr, strikes{count: n + 1, expires: time.Now().Add(strikeMemory)})
	}
}

// clearStrikes forgets the strikes of an address that turned out to be a pod's.
func (l *limits) clearStrikes(addr netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.strikes.Remove(addr)
}

func (l *limits) struckOut(addr netip.Addr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.strikesLocked(addr) >= maxStrikes
}

func (l *limits) strikesLocked(addr netip.Addr) int {
	if s, ok := l.strikes.Get(addr); ok && time.Now().Before(s.expires) {
		return s.count
	}
	return 0
}
