// Package terminal makes text from a cluster safe to print.
package terminal

import (
	"strconv"
	"strings"
	"unicode/utf8"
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
