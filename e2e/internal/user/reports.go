package user

import (
	"encoding/json"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// The reports are declared here, and not imported from the commands, so that a renamed JSON key fails a test.

// A Finding is one of check's or test's.
type Finding struct{ Code, Severity, Message, Fix string }

// A CheckReport is the JSON of "kubectl podptr check".
type CheckReport struct {
	Findings []Finding
	Refusals []struct{ Address, Source, Name string }
	// Services is set in place of the others if no Service was named.
	Services []struct{ Namespace, Name, Status string }
}

// Codes lists the findings as "error:no-ptr warning:podptr-missing".
func (r CheckReport) Codes() string {
	var codes []string
	for _, f := range r.Findings {
		codes = append(codes, f.Severity+":"+f.Code)
	}
	return strings.Join(codes, " ")
}

// A TestReport is the JSON of "kubectl podptr test".
type TestReport struct {
	SeedNode        string
	PatienceSeconds *float64
	Joins           []struct {
		Node, Result, Refusal                    string
		AddressDelaySeconds, PatienceLeftSeconds *float64
	}
	Findings []Finding
	Warnings []string
}

// A Status is the JSON of "kubectl podptr status".
type Status struct {
	Healthy  bool
	Route    clusterdns.RouteKind
	Problems []struct{ Code, Cause, Remedy string }
}

// Remedy returns that of the problem with a code, or "".
func (s Status) Remedy(code string) string {
	for _, p := range s.Problems {
		if p.Code == code {
			return p.Remedy
		}
	}
	return ""
}

// Decode returns the report that a command printed with --output=json.
func Decode[Report CheckReport | TestReport | Status](o Outcome) (report Report) {
	o.tb.Helper()
	if err := json.Unmarshal([]byte(o.Stdout), &report); err != nil {
		o.tb.Fatalf("the command printed no report: %v", err)
	}
	return report
}
