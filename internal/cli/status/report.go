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

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/cmdutil"
)

// A Report is the state of cluster DNS. Its JSON is described in docs/commands.md.
type Report struct {
	Healthy bool `json:"healthy"`
	// InstalledBy is "install", "other" for Helm or manifests, or "none".
	InstalledBy string           `json:"installedBy"`
	Service     string           `json:"service"` // NAMESPACE/NAME
	Route       advice.RouteKind `json:"route"`
	Replicas    []Replica        `json:"replicas"`
	// Options are the lines of podptr's stanza. They are nil if there is none that would start, or it cannot be read.
	Options  []string  `json:"options"`
	Drift    string    `json:"drift,omitempty"`
	Problems []Problem `json:"problems"`
	Warnings []string  `json:"warnings"` // they leave Healthy as it is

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

// newReport has empty lists, which JSON would otherwise show as null.
func newReport(service string) *Report {
	return &Report{Healthy: true, InstalledBy: "none", Service: service, Route: advice.None, Replicas: []Replica{}, Problems: []Problem{}, Warnings: []string{}}
}

func (r *Report) has(code string) bool {
	return slices.ContainsFunc(r.Problems, func(p Problem) bool { return p.Code == code })
}

// add notes each problem once, though several replicas may share it.
func (r *Report) add(problems ...Problem) {
	for _, p := range problems {
		if !slices.Contains(r.Problems, p) {
			r.Problems, r.Healthy = append(r.Problems, p), false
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

// WriteText writes all but the problems, which are for standard error.
func (r *Report) WriteText(out io.Writer) error {
	table := cmdutil.NewTable(out)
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
	var lines []string
	if r.Options != nil {
		lines = append(lines, "Options: "+cmp.Or(strings.Join(r.Options, "; "), "the defaults"))
	}
	switch {
	case r.Route == advice.Forwarded && r.Healthy:
		lines = append(lines, "Cluster DNS forwards the pods' reverse zones to podptr, behind Service "+r.Service+".")
	case r.Route == advice.Direct:
		lines = append(lines, "Pods name podptr, behind Service "+r.Service+", in their dnsConfig.")
	case r.InstalledBy == "other":
		lines = append(lines, "podptr runs behind Service "+r.Service+", and was not put there by install.")
	case r.inStepWith != "":
		lines = append(lines, "The Corefile is in step with ConfigMap "+r.inStepWith+".")
	case r.Drift != "":
		lines = append(lines, strings.TrimSuffix(r.Drift, "\n"))
	}
	for _, warning := range r.Warnings {
		lines = append(lines, "Warning: "+warning+".")
	}
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Fprintf(out, "\n%s\n", strings.Join(lines, "\n"))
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
