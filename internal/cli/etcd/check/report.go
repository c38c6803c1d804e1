package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/diagnose"
)

// A report is the result for one Service.
type report struct{ *diagnose.Report }

func (r *report) exit() error {
	switch {
	case r.Count(diagnose.Error) > 0:
		return cmdutil.ExitError{Code: cmdutil.ExitFault}
	case r.Unseen != nil:
		return unchecked(r.Unseen)
	}
	return nil
}

func (r *report) text() string {
	var b strings.Builder
	writeOutages(&b, r.Down)
	members := [][]string{{"MEMBER", "STATE", "ADDRESS", "PTR", "MATCHING SAN", "VERDICT"}}
	for _, m := range r.Members {
		address, _ := m.Address.MarshalText() // cannot fail, and is empty for no address
		members = append(members, []string{m.Name, string(m.State), string(address), strings.Join(m.PTRs, ","), m.SAN, m.Verdict})
	}
	fmt.Fprintln(&b, cmdutil.Table(members))
	if len(r.Refusals) > 0 {
		refusals := [][]string{{"REFUSED IN THE LOG", "TIMES", "SOURCE", "NAME"}}
		for _, ref := range r.Refusals {
			refusals = append(refusals, []string{ref.Address.String(), strconv.Itoa(ref.Count), string(ref.Source), ref.Name})
		}
		fmt.Fprintln(&b, cmdutil.Table(refusals))
	}
	for _, f := range r.Findings {
		fmt.Fprintln(&b, Text(f))
	}
	writeProse(&b, "", strings.Join(r.Notes, "\n"))
	fmt.Fprintf(&b, "%s, %s.\n", cmdutil.Plural(r.Count(diagnose.Error), "error"), cmdutil.Plural(r.Count(diagnose.Warning), "warning"))
	return b.String()
}

// writeOutages prints each different last error once, under the members that have it.
func writeOutages(b *strings.Builder, outages []diagnose.Outage) {
	var printed []string
	for _, first := range outages {
		if slices.Contains(printed, first.LastError) {
			continue
		}
		printed = append(printed, first.LastError)
		for _, o := range outages {
			if o.LastError == first.LastError {
				fmt.Fprintf(b, "%s is down: %s.\n", o.Name, o.Status)
			}
		}
		if first.LastError != "" {
			fmt.Fprintf(b, "  Last error: %s\n", first.LastError)
		}
		fmt.Fprintln(b)
	}
}

// Text returns a finding as the report prints it, with a final newline.
func Text(f diagnose.Finding) string {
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

// writeProse wraps text, except for the indented lines, which are for pasting.
func writeProse(b *strings.Builder, indent, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		if !strings.HasPrefix(line, " ") {
			line = wordwrap.WrapString(line, 98)
		}
		fmt.Fprintln(b, indent+strings.ReplaceAll(line, "\n", "\n"+indent))
	}
}
