package cmdutil

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// Escape escapes whatever could command a terminal or forge a line of output.
func Escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if char := s[:size]; r != utf8.RuneError && strconv.IsPrint(r) {
			b.WriteString(char)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(char), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// EscapeLines is like Escape, but keeps line breaks and tabs.
func EscapeLines(text string) string {
	return notLayout.ReplaceAllStringFunc(text, Escape)
}

var notLayout = regexp.MustCompile(`[^\n\t]+`)

// WriteJSON writes a report as every command does under -o json.
func WriteJSON[Report any](w io.Writer, report Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}

// Table aligns rows of cells as kubectl does. It escapes each cell, and shows an empty one as "-".
func Table(rows [][]string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(Escape(cell), "-")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a builder takes any write
	return out.String()
}

// Output is the value of the -o flag.
type Output string

// AddOutputFlag gives cmd the flag -o.
func AddOutputFlag(cmd *cobra.Command) *Output {
	return (*Output)(cmd.Flags().StringP("output", "o", "text", "The `FORMAT` of the report: text or json"))
}

// Check returns an error for a format that no command has.
func (o Output) Check() error {
	if o != "" && o != "text" && !o.JSON() {
		return fmt.Errorf("unknown output format %q: --output must be text or json", string(o))
	}
	return nil
}

// JSON reports whether the user wants that.
func (o Output) JSON() bool { return o == "json" }

// Plural returns a count with its noun, such as "2 errors".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
