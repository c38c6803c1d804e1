package jointest

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/podptr/podptr/internal/cli/check"
	"github.com/podptr/podptr/internal/cli/cmdutil"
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
	// Podptr is whether the Corefile of cluster DNS has podptr, or nil if it cannot be read.
	Podptr   *bool           `json:"podptr"`
	Patience float64         `json:"patienceSeconds"`
	Joins    []join          `json:"joins"`
	Findings []check.Finding `json:"findings"`
	Warnings []string        `json:"warnings"`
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
	// AddressDelay and PatienceLeft are nil if the delay could not be measured.
	AddressDelay *float64 `json:"addressDelaySeconds"`
	PatienceLeft *float64 `json:"patienceLeftSeconds"`
}

// newReport has empty lists, which JSON would otherwise show as null.
func newReport() *report {
	return &report{Joins: []join{}, Findings: []check.Finding{}, Warnings: []string{}}
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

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
		return cmdutil.ExitError{Code: cmdutil.ExitFault, Message: printable(r.Error)}
	case r.Error != "":
		return cmdutil.ExitError{Code: cmdutil.ExitUnknown, Message: "could not test: " + printable(r.Error)}
	}
	return nil
}

func (r *report) writeJSON(w io.Writer) error {
	return cmdutil.WriteJSON(w, r)
}

func (r *report) writeText(w io.Writer) error {
	var b bytes.Buffer
	for _, warning := range r.Warnings {
		fmt.Fprintf(&b, "Warning: %s.\n", printable(warning))
	}
	if len(r.Joins) > 0 {
		b.WriteByte('\n')
		r.writeTable(&b)
		b.WriteByte('\n')
		for _, f := range r.Findings {
			fmt.Fprintln(&b, f)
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
	heading := "PATIENCE LEFT"
	if r.Podptr == nil || !*r.Podptr {
		heading += " WITH PODPTR"
	}
	table := tabwriter.NewWriter(b, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NODE\tRESULT\tADDRESS REPORTED AFTER\t"+heading)
	for _, j := range r.Joins {
		delay, left := "unknown", "unknown"
		if j.AddressDelay != nil {
			delay, left = fmt.Sprintf("%.1fs", *j.AddressDelay), fmt.Sprintf("%.1fs of %gs", *j.PatienceLeft, r.Patience)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", j.Node, j.Result, delay, left)
	}
	_ = table.Flush() // a buffer takes any write
}

func (r *report) writeSummary(b *bytes.Buffer) {
	switch refused := r.refused(); {
	case refused > 0:
		fmt.Fprintf(b, "Failed: %d of %d new members met a refusal.\n", refused, len(r.Joins))
	case r.Error == "":
		fmt.Fprintf(b, "Passed: %d of %[1]d new members joined on their first start.\n", len(r.Joins))
	}
}

// printable escapes whatever in text from the cluster could command a terminal, and keeps line breaks.
func printable(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = cmdutil.Escape(line)
	}
	return strings.Join(lines, "\n")
}
