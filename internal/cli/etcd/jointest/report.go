package jointest

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check"
	"github.com/podptr/podptr/internal/cli/etcd/check/diagnose"
)

// result is how a join ended.
type result string

const (
	resultJoined  result = "joined"
	resultRefused result = "refused"
)

// A report is the output. Its JSON is an interface: add to it, but rename nothing.
type report struct {
	Namespace string `json:"namespace"`
	SeedNode  string `json:"seedNode"`
	// Podptr is whether the pods' reverse queries reach one, or nil if that cannot be read.
	Podptr *bool                `json:"podptr"`
	Route  clusterdns.RouteKind `json:"route"`
	// AnnouncedBy is the pod network that announces addresses, or "".
	AnnouncedBy string `json:"announcedBy"`
	// Limit is how late an address may be, or nil if that was not measured. With LimitIsMinimum, no limit was found within that time.
	Limit          *float64           `json:"patienceSeconds"`
	LimitIsMinimum bool               `json:"limitIsMinimum"`
	Joins          []join             `json:"joins"`
	Findings       []diagnose.Finding `json:"findings"`
	Warnings       []string           `json:"warnings"`
	// Error says why the test could not be completed.
	Error string `json:"error"`
}

// A join is one new member's first start.
type join struct {
	Member string `json:"member"`
	Node   string `json:"node"`
	Result result `json:"result"`
	// Refusal says who refused which address.
	Refusal string `json:"refusal"`
	// AddressDelay is nil if it could not be measured. Margin is what it leaves of the limit, or nil if either is.
	AddressDelay *float64 `json:"addressDelaySeconds"`
	Margin       *float64 `json:"patienceLeftSeconds"`
}

// newReport has empty lists, which JSON would otherwise show as null.
func newReport() *report {
	return &report{Route: clusterdns.RouteUnknown, Joins: []join{}, Findings: []diagnose.Finding{}, Warnings: []string{}}
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func (r *report) setLimit(limit time.Duration, isMinimum bool) {
	r.Limit, r.LimitIsMinimum = new(seconds(limit)), isMinimum
	for i, j := range r.Joins {
		if j.AddressDelay != nil {
			r.Joins[i].Margin = new(max(0, math.Round(1000*(*r.Limit-*j.AddressDelay))/1000))
		}
	}
}

// dropDisprovedFindings takes back check's guess of a late address if every refused member's was seen to come in time.
func (r *report) dropDisprovedFindings() {
	const ample = 1 // second: the margin is measured with another member
	mayHaveBeenLate := func(j join) bool { return j.Result == resultRefused && (j.Margin == nil || *j.Margin < ample) }
	for i, f := range r.Findings {
		if f.Code == "late-address" && !slices.ContainsFunc(r.Joins, mayHaveBeenLate) {
			_, evidence, _ := strings.Cut(f.Message, "\n")
			r.Findings[i] = diagnose.Finding{Code: "unexplained", Severity: f.Severity,
				Message: "A member was refused although its address was reported in time.\n" + evidence,
				Fix:     `A cache in front of podptr may have had an older answer. Run the test again, and see "unexplained" in docs/troubleshooting.md.`}
		}
	}
}

func (r *report) refused() (n int) {
	for _, j := range r.Joins {
		if j.Result == resultRefused {
			n++
		}
	}
	return n
}

// exit returns the command's error. A refusal that was seen stands, whatever went wrong after it.
func (r *report) exit() error {
	switch {
	case r.refused() > 0:
		return cmdutil.ExitError{Code: cmdutil.ExitFault, Message: cmdutil.EscapeLines(r.Error)}
	case r.Error != "":
		return cmdutil.ExitError{Code: cmdutil.ExitUnknown, Message: "could not test: " + cmdutil.EscapeLines(r.Error)}
	}
	return nil
}

func (r *report) writeJSON(w io.Writer) error {
	return cmdutil.WriteJSON(w, r)
}

func (r *report) writeText(w io.Writer) error {
	var b bytes.Buffer
	for _, warning := range r.Warnings {
		fmt.Fprintf(&b, "Warning: %s.\n", cmdutil.EscapeLines(warning))
	}
	if len(r.Joins) > 0 {
		b.WriteByte('\n')
		r.writeTable(&b)
		b.WriteByte('\n')
		for _, f := range r.Findings {
			fmt.Fprintln(&b, check.Text(f))
			if strings.Contains(f.Fix, runPrefix) {
				fmt.Fprint(&b, "That fix names the test's own etcd. Put your etcd's namespace and Service in its place.\n\n")
			}
		}
		r.writeSummary(&b)
	}
	_, err := b.WriteTo(w)
	return err
}

func (r *report) writeTable(b *bytes.Buffer) {
	atLeast := ""
	if r.LimitIsMinimum {
		atLeast = "at least "
	}
	cell := func(prefix string, seconds *float64) string {
		if seconds == nil {
			return "unknown"
		}
		return fmt.Sprintf("%s%.1fs", prefix, *seconds)
	}
	rows := [][]string{{"NODE", "RESULT", "ADDRESS REPORTED AFTER", "MARGIN"}}
	for _, j := range r.Joins {
		rows = append(rows, []string{j.Node, string(j.Result), cell("", j.AddressDelay), cell(atLeast, j.Margin)})
	}
	for i := range rows {
		if r.Limit == nil {
			rows[i] = rows[i][:3]
		}
	}
	b.WriteString(cmdutil.Table(rows))
	if r.Limit != nil {
		fmt.Fprintf(b, "\nAn address may be reported %s late here. MARGIN is what each member had left of that.\n", cell(atLeast, r.Limit))
	}
}

func (r *report) writeSummary(b *bytes.Buffer) {
	switch refused := r.refused(); {
	case refused > 0:
		fmt.Fprintf(b, "Failed: %d of %d new members met a refusal.\n", refused, len(r.Joins))
	case r.Error == "":
		fmt.Fprintf(b, "Passed: %d of %[1]d new members joined on their first start.\n", len(r.Joins))
	}
}
