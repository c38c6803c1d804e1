package check

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/podptr/podptr/internal/cli/cmdutil"
)

// verdict is what etcd would make of a member.
type verdict string

const (
	verdictAccepted  verdict = "accepted"
	verdictRefused   verdict = "refused"
	verdictPending   verdict = "pending"   // it has no address yet
	verdictUnchecked verdict = "unchecked" // DNS could not be asked
	// Without a certificate: whether DNS has what a wildcard needs.
	verdictDNSOK  verdict = "dns-ok"
	verdictDNSBad verdict = "dns-bad"
)

// A report is the output. Its JSON is an interface: add to it, but rename nothing.
type report struct {
	Members  []row     `json:"members"`
	Findings []Finding `json:"findings"`
	Refusals []refusal `json:"refusals"`
	Notes    []string  `json:"notes"`

	incomplete error // as in inquiry
}

// A row is one address of a member.
type row struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	PTRs    []string   `json:"ptrs"` // in the master-file form, which escapes control characters
	SAN     string     `json:"san"`
	Verdict verdict    `json:"verdict"`
}

func (r *report) count(s severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == s {
			n++
		}
	}
	return n
}

func (r *report) exit() error {
	switch {
	case r.count(severityError) > 0:
		return cmdutil.ExitError{Code: cmdutil.ExitFault}
	case r.incomplete != nil:
		return unchecked(r.incomplete)
	}
	return nil
}

func writeJSON(w io.Writer, r result) error {
	return cmdutil.WriteJSON(w, r)
}

func (r *report) text() string {
	var b strings.Builder
	members := []string{"MEMBER\tADDRESS\tPTR\tMATCHING SAN\tVERDICT"}
	for _, m := range r.Members {
		address, _ := m.Address.MarshalText() // cannot fail, and is empty for no address
		members = append(members, cells(m.Name, string(address), strings.Join(m.PTRs, ","), m.SAN, string(m.Verdict)))
	}
	fmt.Fprintln(&b, table(members))
	if len(r.Refusals) > 0 {
		refusals := []string{"REFUSED IN THE LOG\tTIMES\tSOURCE\tNAME"}
		for _, ref := range r.Refusals {
			refusals = append(refusals, cells(ref.Address.String(), strconv.Itoa(ref.Count), string(ref.Source), ref.Name))
		}
		fmt.Fprintln(&b, table(refusals))
	}
	for _, f := range r.Findings {
		fmt.Fprintln(&b, f)
	}
	writeProse(&b, "", strings.Join(r.Notes, "\n"))
	fmt.Fprintf(&b, "%s, %s.\n", plural(r.count(severityError), "error"), plural(r.count(severityWarning), "warning"))
	return b.String()
}

// String returns the finding as the report prints it, with a final newline.
func (f Finding) String() string {
	var b strings.Builder
	cause, evidence, _ := strings.Cut(f.Message, "\n")
	fmt.Fprintf(&b, "%s: %s\n", f.Severity, f.Code)
	writeProse(&b, "  ", cause)
	for line := range strings.SplitSeq(evidence, "\n") {
		fmt.Fprintf(&b, "    - %s\n", line)
	}
	writeProse(&b, "  ", "Fix: "+f.Fix)
	return b.String()
}

func cells(values ...string) string {
	for i, value := range values {
		values[i] = cmp.Or(cmdutil.Escape(value), "-")
	}
	return strings.Join(values, "\t")
}

func table(rows []string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush() // a builder takes any write
	return b.String()
}

// writeProse wraps text, except for the indented lines, which are for pasting.
func writeProse(b *strings.Builder, indent, text string) {
	const width = 100
	for paragraph := range strings.SplitSeq(text, "\n") {
		if strings.HasPrefix(paragraph, " ") {
			fmt.Fprintln(b, indent+paragraph)
			continue
		}
		line := ""
		for word := range strings.FieldsSeq(paragraph) {
			if line != "" && len(indent)+len(line)+len(word) >= width {
				fmt.Fprintln(b, indent+line)
				line = ""
			}
			line = strings.TrimPrefix(line+" "+word, " ")
		}
		fmt.Fprintln(b, indent+line)
	}
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
