package installation

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

// Drift returns a diff from the present copy to the one that Install would write, or "".
func (p *Plan) Drift() string {
	have, want := p.ConfigMap, p.NewConfigMap
	keys := slices.Concat(slices.Collect(maps.Keys(have.Data)), slices.Collect(maps.Keys(want.Data)))
	slices.Sort(keys)
	var out strings.Builder
	for _, key := range slices.Compact(keys) {
		if key == p.StockSource.Key && p.inStep {
			continue
		}
		_ = difflib.WriteUnifiedDiff(&out, difflib.UnifiedDiff{ // a Builder does not fail
			A: lines(have.Data[key]), FromFile: key + " in " + Name,
			B: lines(want.Data[key]), ToFile: key + " from " + p.StockSource.ConfigMap,
			Context: 2,
		})
	}
	if !maps.EqualFunc(have.BinaryData, want.BinaryData, bytes.Equal) {
		out.WriteString("The binary data differs.\n")
	}
	return out.String()
}

func lines(text string) []string { return difflib.SplitLines(strings.TrimSuffix(text, "\n")) }

func (p *Plan) CheckEdits() error {
	if !p.edited {
		return nil
	}
	return fmt.Errorf("ConfigMap %[1]s has edits besides podptr's options, which would be lost:\n%[2]s"+
		"Make them in ConfigMap %[3]s too, or give them up with: kubectl -n %[4]s annotate configmap/%[1]s %[5]s-",
		Name, p.Drift(), p.StockSource.ConfigMap, p.Stock.Namespace, annotationCopy)
}
