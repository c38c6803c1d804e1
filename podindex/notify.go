package podindex

import "net/netip"

// subject is what a listener waits for: an address, or a member's name.
type subject struct {
	addr ip
	name string
}

// Notify signals on changed whenever it is worth looking at addr again: its claims have changed, it has been
// announced, a Service has lost its last starting member, or Healthy has changed. Signals are merged and may be spurious.
// To miss none, call Notify before the lookup. Call stop when done.
func (ix *Index) Notify(addr netip.Addr) (changed <-chan struct{}, stop func()) {
	return ix.listen(subject{addr: ipOf(addr)})
}

// NotifyMember is Notify for the addresses of a member's name.
func (ix *Index) NotifyMember(m Member) (changed <-chan struct{}, stop func()) {
	return ix.listen(subject{name: m.Name})
}

func (ix *Index) listen(key subject) (changed <-chan struct{}, stop func()) {
	ch := make(chan struct{}, 1)
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.listeners[key] = append(ix.listeners[key], ch)
	return ch, func() {
		ix.mu.Lock()
		defer ix.mu.Unlock()
		drop(ix.listeners, key, ch)
	}
}

func (ix *Index) notify(key subject) {
	for _, ch := range ix.listeners[key] {
		signal(ch)
	}
}

// signal wakes the reader of ch, which has room for one signal, unless one is already due.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (ix *Index) notifyAll() {
	for key := range ix.listeners {
		ix.notify(key)
	}
}

func (ix *Index) notifyAllLocking() {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	ix.notifyAll()
}
