package hold

import (
	"time"

	"github.com/podptr/podptr/podindex"
)

// Outcome is how a hold ended, and a value of the metrics' outcome label.
type Outcome string

// stillWaiting is the outcome of a hold that has not ended.
const stillWaiting Outcome = ""

// The outcomes.
const (
	Member   Outcome = "member"   // a member reported the address
	Other    Outcome = "other"    // another pod, a node or a Service did
	Settled  Outcome = "settled"  // no member that the client may wait for is starting any more
	Timeout  Outcome = "timeout"  // the time ran out
	Assumed  Outcome = "assumed"  // it ran out, now or earlier, and the assume option gave the answer
	Aborted  Outcome = "aborted"  // the request was cancelled, the watch broke or the server stopped
	Overflow Outcome = "overflow" // too many queries were waiting for this one to begin
)

// Result is what became of a query. With the zero Result, it was not to be held.
type Result struct {
	Outcome Outcome
	Held    bool // false if the outcome was known at once
	Took    time.Duration
	// Assumed has the members to answer with, for the outcome of that name.
	Assumed []podindex.Member
	// NoReply says that the client is to ask again.
	NoReply bool
}
