package corefile

import (
	"cmp"
	"slices"
	"strings"
)

// A splice puts text in the place of the source from start to end.
type splice struct {
	start, end int
	text       string
}

// An editor collects changes to a file's text, and leaves the rest byte for byte.
type editor struct {
	*File
	splices []splice
	notes   []string
}

func (e *editor) insert(at int, text string) { e.replace(at, at, text) }

func (e *editor) replace(start, end int, text string) {
	e.splices = append(e.splices, splice{start, end, text})
}

// result parses the edited text, in which new lines end as the file's own do.
func (e *editor) result() (*File, error) {
	newline := "\n"
	if strings.Contains(e.src, "\r\n") {
		newline = "\r\n"
	}
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for _, s := range e.splices {
		out.WriteString(e.src[done:max(done, s.start)]) // removals may share the blanks between them
		out.WriteString(strings.ReplaceAll(s.text, "\n", newline))
		done = s.end
	}
	out.WriteString(e.src[done:])
	f, err := Parse(out.String(), e.port)
	if err != nil {
		return nil, err
	}
	return f.InDomain(e.domain), nil
}

// append makes line the last statement in the body of s, and adds braces if there are none.
func (e *editor) append(s *statement, line string) {
	line, outer := e.innerIndent(s)+line+"\n", e.indent(s.words[0].start)
	switch closing := s.end - 1; {
	case s.open == nil:
		e.insert(s.end, " {")
		e.insert(e.lineEnd(s.end), "\n"+line+outer+"}")
	case e.beginsLine(closing):
		e.insert(closing-len(e.indent(closing)), line)
	default:
		e.insert(closing, "\n"+line+outer)
	}
}

// remove takes s out, with its line and comment if no other statement shares them.
func (e *editor) remove(s *statement) {
	start, end := s.words[0].start, s.end
	if rest := e.src[e.lineEnd(end):]; e.beginsLine(start) && strings.HasPrefix(strings.TrimPrefix(rest, "\r"), "\n") {
		start, end = start-len(e.indent(start)), e.lineEnd(end)+strings.IndexByte(rest, '\n')+1
	}
	e.replace(start, end, "")
}

// prepend makes text the first statement in the body of s.
func (e *editor) prepend(s *statement, text string) {
	at := s.last().end
	if s.open != nil {
		at = s.open.end
	}
	text = "\n" + e.innerIndent(s) + text
	end := e.lineEnd(at)
	if next := skipBlank(e.src, end); next < len(e.src) && !strings.Contains(e.src[end:next], "\n") {
		text += "\n" // the body begins on the line of its brace
	}
	e.insert(end, text)
}

// lineEnd returns the end of the line at pos if only blanks or a comment follow, or else pos.
func (f *File) lineEnd(pos int) int {
	rest, _, _ := strings.Cut(f.src[pos:], "\n")
	rest = strings.TrimSuffix(rest, "\r")
	if text := strings.TrimSpace(rest); text != "" && text[0] != '#' {
		return pos
	}
	return pos + len(rest)
}

// indent returns the blanks that begin the line at pos.
func (f *File) indent(pos int) string {
	line := f.src[strings.LastIndexByte(f.src[:pos], '\n')+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// innerIndent returns the indentation that the body of s has, or should have.
func (f *File) innerIndent(s *statement) string {
	if len(s.body) > 0 && s.body[0].line() > s.line() {
		return f.indent(s.body[0].words[0].start)
	}
	outer := f.indent(s.words[0].start)
	return outer + cmp.Or(outer, "    ")
}

// beginsLine reports whether only blanks stand before pos on its line.
func (f *File) beginsLine(pos int) bool {
	return strings.HasSuffix(strings.TrimRight(f.src[:pos], " \t"), "\n")
}
