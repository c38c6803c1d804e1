package status

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// A Report is the state of cluster DNS. Its JSON is described in docs/commands.md.
type Report struct {
	Healthy bool `json:"healthy"`
	// InstalledBy is "install", "other" for Helm or manifests, or "none".
	InstalledBy string               `json:"installedBy"`
	Service     string               `json:"service"` // NAMESPACE/NAME
	Route       clusterdns.RouteKind `json:"route"`
	// Kind is "direct-only" or "forwarding-capable" for a standalone, and otherwise empty.
	Kind     string    `json:"kind,omitempty"`
	Replicas []Replica `json:"replicas"`
	// Options are the lines of podptr's stanza. They are nil if there is none that would start, or it cannot be read.
	Options  []string   `json:"options"`
	Drift    string     `json:"drift,omitempty"`
	Coverage []Coverage `json:"coverage"`
	Problems []Problem  `json:"problems"`
	Warnings []string   `json:"warnings"` // they leave Healthy as it is

	inStepWith    string // the ConfigMap that the Corefile was found to be a true copy of
	awaitsTenants bool   // an admission policy is in place, and no pod names the standalone yet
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

// A Coverage says how many members of an etcd Service ask podptr.
type Coverage struct {
	Service string `json:"service"` // NAMESPACE/NAME
	Members int    `json:"members"`
	Covered int    `json:"covered"`
	Gaps    []Gap  `json:"gaps"`
}

// A Gap is some members that do not, for the same reason.
type Gap struct {
	State  health.CoverageState `json:"state"`
	Pods   []string             `json:"pods"`
	Cause  string               `json:"cause"`
	Remedy string               `json:"remedy"`
}

// A Problem is one thing that is wrong.
type Problem struct {
	Code   string `json:"code"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`

	text string // all three, for people
}

// add notes each problem once, though several replicas may share it.
func (r *Report) add(problems ...remedy.Problem) {
	for _, p := range problems {
		if p := (Problem{p.Code, p.Cause, remedy.Text(p.Fix...), p.String()}); !slices.Contains(r.Problems, p) {
			r.Problems, r.Healthy = append(r.Problems, p), false
		}
	}
}

func (r *Report) warn(warnings ...remedy.Problem) {
	for _, w := range warnings {
		r.Warnings = append(r.Warnings, w.String())
	}
}

// Err returns the problems as one error, or nil if there are none.
func (r *Report) Err() error {
	var texts []string
	for _, p := range r.Problems {
		texts = append(texts, cmdutil.EscapeLines(p.text))
	}
	return cmdutil.Errors(texts...)
}

// WriteText writes all but the problems, which are for standard error.
func (r *Report) WriteText(out io.Writer) error {
	var lines []string
	if len(r.Replicas) > 0 {
		rows := [][]string{{"POD", "READY", "VERSION", "PODPTR", "MEMBERS", "WAITS", "NODE", "IMAGE"}}
		for _, row := range r.Replicas {
			var members string
			if row.Members != nil {
				members = strconv.Itoa(*row.Members)
			}
			rows = append(rows, []string{row.Pod, strconv.FormatBool(row.Ready), row.Version, row.Podptr, members, formatWaits(row.Waits), row.Node, row.Image})
		}
		lines = append(lines, cmdutil.Table(rows))
	}
	if len(r.Coverage) > 0 {
		lines = append(lines, coverageTable(r.Coverage))
	}
	if r.Kind != "" {
		lines = append(lines, "Standalone: "+r.Kind)
	}
	if r.Options != nil {
		lines = append(lines, "Options: "+cmp.Or(strings.Join(r.Options, "; "), "the defaults"))
	}
	switch {
	case r.Route == clusterdns.RouteForwarded && r.Healthy:
		lines = append(lines, "Cluster DNS forwards the pods' reverse zones to podptr, behind Service "+r.Service+".")
	case r.awaitsTenants:
		lines = append(lines, "An admission policy gives podptr, behind Service "+r.Service+", to new members. No pod names it yet.")
	case r.Route == clusterdns.RouteDirect:
		lines = append(lines, "Pods name podptr, behind Service "+r.Service+", in their dnsConfig.")
	case r.InstalledBy == "other":
		lines = append(lines, "podptr runs behind Service "+r.Service+", and was not put there by install.")
	case r.inStepWith != "":
		lines = append(lines, "The Corefile is in step with ConfigMap "+r.inStepWith+".")
	case r.Drift != "":
		lines = append(lines, strings.TrimSuffix(r.Drift, "\n"))
	}
	for _, warning := range r.Warnings {
		lines = append(lines, "Warning: "+warning)
	}
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Fprintln(out, cmdutil.EscapeLines(strings.TrimSuffix(strings.Join(lines, "\n"), "\n")))
	return err
}

func coverageTable(services []Coverage) string {
	rows := [][]string{{"ETCD SERVICE", "MEMBERS", "ASK PODPTR", "OTHERS"}}
	for _, s := range services {
		var others []string
		for _, gap := range s.Gaps {
			others = append(others, fmt.Sprintf("%d %s", len(gap.Pods), gap.State))
		}
		rows = append(rows, []string{s.Service, strconv.Itoa(s.Members), strconv.Itoa(s.Covered), strings.Join(others, ", ")})
	}
	return cmdutil.Table(rows)
}

// formatWaits lists the outcomes that have occurred, as in "member=12,timeout=1".
func formatWaits(waits map[string]int) string {
	var counts []string
	for _, outcome := range slices.Sorted(maps.Keys(waits)) {
		if waits[outcome] > 0 {
			counts = append(counts, fmt.Sprintf("%s=%d", outcome, waits[outcome]))
		}
	}
	return strings.Join(counts, ",")
}
