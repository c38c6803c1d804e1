package probe

import "fmt"

// Series of podptr's metrics, for [Metric].
const (
	Healthy  = "coredns_podptr_watch_healthy"
	Starting = "coredns_podptr_starting_members"
	// Held counts the holds that have ended, whatever their outcome.
	Held = "coredns_podptr_wait_duration_seconds_count"
)

// Waits is the series that counts the holds with one outcome.
func Waits(outcome string) string {
	return fmt.Sprintf("coredns_podptr_waits_total{outcome=%q}", outcome)
}

// NameWaits is [Waits] for the holds of queries for a member's name.
func NameWaits(outcome string) string {
	return fmt.Sprintf("coredns_podptr_name_waits_total{outcome=%q}", outcome)
}
