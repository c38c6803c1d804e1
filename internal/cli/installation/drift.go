package installation

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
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
		out.WriteString(Diff(key+" in "+Name, have.Data[key], key+" from "+p.OriginalSource.ConfigMap, want.Data[key]))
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

// RefuseEdits returns a refusal if the live Corefile has edits that stock's lacks, and that replacing or deleting it would lose.
func (c *Cluster) RefuseEdits(p *Plan) error {
	if !p.edited {
		return nil
	}
	return fmt.Errorf("ConfigMap %s has edits besides podptr's options, which would be lost:\n%sTo keep them, make them in ConfigMap %s too: %s",
		Name, p.Drift(), p.OriginalSource.ConfigMap, c.KubectlHere("edit configmap "+p.OriginalSource.ConfigMap))
}
