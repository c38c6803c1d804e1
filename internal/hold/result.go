package hold

import (
	"time"

	"github.com/podptr/podptr/podindex"
)

// Result is what became of a PTR query. With the zero Result, it was not held and its reply stays as it is.
type Result struct {
	Outcome Outcome
	// Took is how long the query was held. It is nil if the outcome was known at once.
	Took *time.Duration
	// Guessed has the members to answer with, if the outcome is Assumed or Announced.
	Guessed []podindex.Member
	Change  Change
}

// Outcome is how a hold ended, and a value of the metrics' outcome label.
type Outcome string

// The outcomes.
const (
	None      Outcome = ""          // there was no hold, or it has not ended
	Member    Outcome = "member"    // a member reported the address
	Other     Outcome = "other"     // another pod, a node or a Service did
	Settled   Outcome = "settled"   // the client has no reason to wait any more
	Timeout   Outcome = "timeout"   // the time ran out
	Idle      Outcome = "idle"      // it ran out, or there was no slot, for an etcd member in whose Service nobody is starting
	Assumed   Outcome = "assumed"   // it ran out, now or earlier, and the assume option gave the answer
	Announced Outcome = "announced" // the pod network's announcement gave the answer
	Aborted   Outcome = "aborted"   // the request was cancelled or the server stopped
	Overflow  Outcome = "overflow"  // there was no slot for the hold
)

// Change is what is done to a reply so that the client asks again.
type Change int

// The changes.
const (
	Unchanged Change = iota
	Truncate         // set the TC bit, and keep the records
	Refuse           // send REFUSED with the TC bit instead
)
