package corefile

import (
	"fmt"
	"strings"
)

// maxImportDepth ends a cycle of files.
const maxImportDepth = 5

// A Part is the text of a Corefile or of a file that it imports.
type Part struct {
	Text string
	// Origin says where an imported file comes from. It is empty for the Corefile itself.
	Origin string
}

// Expanded is a Corefile with the files that it imports in their places. It is for reading, not editing.
type Expanded struct {
	*File
	// Unread says why some imports are missing from it.
	Unread []error
	pieces []Part // together they are the File's text
}

// Expand is like Parse, but has read fetch the files that match the pattern of each import.
func Expand(src string, port int, read func(pattern string) ([]Part, error)) (*Expanded, error) {
	in := inliner{read: read, snippets: map[string]bool{}}
	if err := in.inline(Part{Text: src}, 0); err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, piece := range in.pieces {
		text.WriteString(piece.Text)
	}
	f, err := Parse(text.String(), port)
	if err != nil {
		return nil, err
	}
	return &Expanded{File: f, Unread: in.unread, pieces: in.pieces}, nil
}

type inliner struct {
	read     func(pattern string) ([]Part, error)
	snippets map[string]bool // the names seen so far, in their parentheses
	pieces   []Part
	unread   []error
}

func (in *inliner) inline(part Part, depth int) error {
	if depth > maxImportDepth {
		return fmt.Errorf("%s imports itself", part.Origin)
	}
	part.Text = strings.TrimPrefix(part.Text, byteOrderMark)
	tokens, err := tokenize(part.Text)
	if err != nil {
		return err
	}
	done := 0
	for i, t := range tokens {
		if strings.HasPrefix(t.text, "(") {
			in.snippets[t.text] = true
		}
		beginsLine := i == 0 || tokens[i-1].line < t.line || tokens[i-1].text == "{"
		if t.text != "import" || !beginsLine || i+1 == len(tokens) || in.snippets["("+tokens[i+1].text+")"] {
			continue
		}
		pattern := tokens[i+1]
		in.pieces = append(in.pieces, Part{part.Text[done:t.start], part.Origin})
		done = pattern.end
		files, err := in.read(pattern.text)
		if err != nil {
			in.unread = append(in.unread, fmt.Errorf("import %s: %w", pattern.text, err))
		}
		for _, file := range files {
			if err := in.inline(file, depth+1); err != nil {
				return err
			}
		}
	}
	in.pieces = append(in.pieces, Part{part.Text[done:] + "\n", part.Origin})
	return nil
}

// origin returns the Origin of the part that s is written in.
func (e *Expanded) origin(s *statement) string {
	offset := s.words[0].start
	for _, piece := range e.pieces {
		if offset -= len(piece.Text); offset < 0 {
			return piece.Origin
		}
	}
	return ""
}
