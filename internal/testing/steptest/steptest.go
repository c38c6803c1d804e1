// Package steptest takes steps from what the commands print, as a user would, so that a test can carry them out.
package steptest

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/podptr/podptr/internal/cli/remedy"
)

// A placeholder is explained in a sentence of its own.
var explained = regexp.MustCompile(`Replace\s+([A-Z_]{3,})\s+with\s`)

// Take returns the lines that output has for pasting under its first step of a kind, without their indentation.
// values are pairs of a placeholder and what the user puts in its place. The test fails if there is no such
// step, if a placeholder that the output explains stays unfilled, or if one is filled that it does not explain.
func Take(tb testing.TB, output string, kind remedy.Kind, values ...string) string {
	tb.Helper()
	at := pattern(kind).FindStringIndex(output)
	if at == nil {
		tb.Fatalf("no step %q in:\n%s", kind.Format, output)
	}
	rest := strings.Split(output[at[1]:], "\n")
	indent := indentation(rest[0])
	var lines []string
	for _, line := range rest {
		if indent == "" || !strings.HasPrefix(line, indent) {
			break
		}
		lines = append(lines, strings.TrimPrefix(line, indent))
	}
	if len(lines) == 0 {
		tb.Fatalf("step %q has nothing to paste in:\n%s", kind.Format, output)
	}
	text := strings.Join(lines, "\n")
	given := map[string]string{}
	for pair := range slices.Chunk(values, 2) {
		given[pair[0]] = pair[1]
	}
	for _, match := range explained.FindAllStringSubmatch(output[at[1]:], -1) {
		value, ok := given[match[1]]
		if !ok && strings.Contains(text, match[1]) {
			tb.Fatalf("the test has no value for %s in:\n%s", match[1], text)
		}
		text = strings.ReplaceAll(text, match[1], value)
	}
	for word := range given {
		if strings.Contains(text, word) {
			tb.Fatalf("nothing explains %s in:\n%s", word, output)
		}
	}
	recordIfPassed(tb, kind)
	return text
}

// Has reports whether output has a step of a kind.
func Has(output string, kind remedy.Kind) bool { return pattern(kind).MatchString(output) }

// pattern matches a kind's instruction to the end of its last line, however that is wrapped.
func pattern(kind remedy.Kind) *regexp.Regexp {
	words := strings.Join(strings.Fields(regexp.QuoteMeta(kind.Format)), `\s+`)
	return regexp.MustCompile(`(?i)` + strings.ReplaceAll(words, "%s", `.*?(?:\n.*?){0,2}?`) + ` *\n`)
}

func indentation(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " "))] }
