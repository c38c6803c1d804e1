package deploy

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// Drift returns a diff from the present copy to the one that install would write, or "".
func (p *Plan) Drift() string {
	have, want := p.ConfigMap, p.newConfigMap
	keys := slices.Concat(slices.Collect(maps.Keys(have.Data)), slices.Collect(maps.Keys(want.Data)))
	slices.Sort(keys)
	var out strings.Builder
	for _, key := range slices.Compact(keys) {
		if key == p.OriginalSource.Key && p.inStep {
			continue
		}
		out.WriteString(Diff(key+" in "+clusterdns.Name, have.Data[key], key+" from "+p.OriginalSource.ConfigMap, want.Data[key]))
	}
	if !maps.EqualFunc(have.BinaryData, want.BinaryData, bytes.Equal) {
		out.WriteString("The binary data differs.\n")
	}
	return out.String()
}

// Diff returns a unified diff between two texts, or "" if they are the same.
func Diff(fromTitle, from, toTitle, to string) string {
	lines := func(text string) []string { return difflib.SplitLines(strings.TrimSuffix(text, "\n")) }
	diff, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{ // writing to memory does not fail
		A: lines(from), FromFile: fromTitle, B: lines(to), ToFile: toTitle, Context: 2,
	})
	return diff
}
