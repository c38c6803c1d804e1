package stanza

import "time"

// How late a joining member's address may be reported, where the network does not announce it.
// docs/behaviour.md has these limits in words.
const (
	// DefaultWait is the longest that one query is held. It leaves a resolver, which gives each try 5 s,
	// the time to receive the reply. It is the limit for an etcd that cannot be made to ask again.
	DefaultWait = 4500 * time.Millisecond
	// DirectLimit is two such holds, for an etcd that asks podptr itself, and again over TCP when it gets
	// the TC bit. They end before the 10 s after which a joining member gives up.
	DirectLimit = 2 * DefaultWait
	// ForwarderWait is the longest hold of a forwarder, which gives each try 2 s. It is the limit behind one.
	ForwarderWait = 1800 * time.Millisecond
	// MinWaitToAskAgain is the lowest wait option with which etcd is made to ask again.
	// An operator who sets less wants replies sooner, not later.
	MinWaitToAskAgain = 4 * time.Second
)

// Limit returns how late an address may be under these options, for an etcd whose queries have EDNS.
func (o *Options) Limit(throughForwarder bool) time.Duration {
	switch wait := min(o.Wait, DefaultWait); {
	case throughForwarder:
		return min(wait, ForwarderWait)
	case wait < MinWaitToAskAgain:
		return wait
	default:
		return 2 * wait
	}
}
