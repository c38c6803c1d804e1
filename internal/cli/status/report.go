package status

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/podptr/podptr/internal/cli/cmdutil"
)

// A Report is the state of cluster DNS. Its JSON is described in docs/install.md.
type Report struct {
	Healthy bool `json:"healthy"`
	// InstalledBy is "install", "other" for Helm or manifests, or "none".
	InstalledBy string    `json:"installedBy"`
	Service     string    `json:"service"` // NAMESPACE/NAME
	Replicas    []Replica `json:"replicas"`
	Drift       string    `json:"drift,omitempty"`
	Problems    []Problem `json:"problems"`

	inStepWith string // the ConfigMap that the Corefile was found to be a true copy of
}

// A Replica is one pod behind the Service.
type Replica struct {
	Pod     string `json:"pod"`
	Node    string `json:"node"`
	Image   string `json:"image"`
	Ready   bool   `json:"ready"`
	Version string `json:"version"`
	// Podptr is "synced", "syncing", "stale", "absent" or "unknown".
	Podptr  string         `json:"podptr"`
	Members *int           `json:"members,omitempty"` // nil until synced
	Waits   map[string]int `json:"waits,omitempty"`   // by outcome
}

// A Problem is one thing that is wrong.
type Problem struct {
	Code   string `json:"code"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

// add notes each problem once, though several replicas may share it.
func (r *Report) add(problems ...Problem) {
	for _, p := range problems {
		if !slices.Contains(r.Problems, p) {
			r.Problems = append(r.Problems, p)
		}
	}
}

// Err returns the problems as one error, or nil if there are none.
func (r *Report) Err() error {
	var errs []error
	for _, p := range r.Problems {
		errs = append(errs, fmt.Errorf("%s\n  Remedy: %s", p.Cause, p.Remedy))
	}
	return errors.Join(errs...)
}

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(out io.Writer) error {
	return cmdutil.WriteJSON(out, r)
}

// WriteText writes all but the problems, which are for standard error.
func (r *Report) WriteText(out io.Writer) error {
	table := printers.GetNewTabWriter(out)
	if len(r.Replicas) > 0 {
		fmt.Fprintln(table, "POD\tREADY\tVERSION\tPODPTR\tMEMBERS\tWAITS\tNODE\tIMAGE")
	}
	for _, row := range r.Replicas {
		members := "-"
		if row.Members != nil {
			members = strconv.Itoa(*row.Members)
		}
		fmt.Fprintf(table, "%s\t%t\t%s\t%s\t%s\t%s\t%s\t%s\n",
			row.Pod, row.Ready, row.Version, row.Podptr, members, formatWaits(row.Waits), cmp.Or(row.Node, "-"), row.Image)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	var err error
	switch {
	case r.Drift != "":
		_, err = fmt.Fprintf(out, "\n%s", r.Drift)
	case r.inStepWith != "":
		_, err = fmt.Fprintf(out, "\nThe Corefile is in step with ConfigMap %s.\n", r.inStepWith)
	case r.InstalledBy == "other":
		_, err = fmt.Fprintf(out, "\npodptr runs behind Service %s, and was not put there by install.\n", r.Service)
	}
	return err
}

// formatWaits lists the outcomes that have occurred, as in "member=12,timeout=1".
func formatWaits(waits map[string]int) string {
	var counts []string
	for _, outcome := range slices.Sorted(maps.Keys(waits)) {
		if waits[outcome] > 0 {
			counts = append(counts, fmt.Sprintf("%s=%d", outcome, waits[outcome]))
		}
	}
	return cmp.Or(strings.Join(counts, ","), "-")
}
