package corefile

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/coredns/caddy/caddyfile"
)

const byteOrderMark = "\uFEFF"

// A token is a word as CoreDNS reads it, with its place in the source.
type token struct {
	text       string
	line       int
	start, end int
}

// A statement is a line of words with an optional body in braces: a server
// block, a directive, or an option of a directive.
type statement struct {
	words []token
	open  *token // the "{", if there is one
	body  []*statement
	end   int // offset just past the last word or the "}"
}

func (s *statement) name() string { return s.words[0].text }
func (s *statement) line() int    { return s.words[0].line }
func (s *statement) last() token  { return s.words[len(s.words)-1] }

func (s *statement) texts() []string {
	texts := make([]string, len(s.words))
	for i, w := range s.words {
		texts[i] = w.text
	}
	return texts
}

func (s *statement) args() []string { return s.texts()[1:] }

// tokenize runs CoreDNS's own lexer, and finds the offsets that it does not keep.
// Caddy's parser is of no use here: it opens imported files and expands
// variables on the machine it runs on, and forgets the order of directives.
func tokenize(src string) ([]token, error) {
	if !utf8.ValidString(src) || strings.ContainsRune(src, 0) {
		return nil, errors.New("it is not UTF-8 text")
	}
	var tokens []token
	pos := len(src) - len(strings.TrimPrefix(src, byteOrderMark))
	for d := caddyfile.NewDispenser("Corefile", strings.NewReader(src)); d.Next(); {
		t := token{text: d.Val(), line: d.Line(), start: skipBlank(src, pos)}
		switch rest := src[t.start:]; {
		case strings.HasPrefix(rest, `"`):
			n := quotedLen(rest)
			if n < 0 {
				return nil, fmt.Errorf("line %d: a quotation mark is never closed", t.line)
			}
			t.end = t.start + n
		case strings.HasPrefix(rest, t.text):
			t.end = t.start + len(t.text)
		default:
			return nil, fmt.Errorf("line %d: a carriage return joins %q into one word; end lines with LF or CRLF", t.line, t.text)
		}
		tokens = append(tokens, t)
		pos = t.end
	}
	return tokens, nil
}

// skipBlank returns the offset of the first word at or after pos.
func skipBlank(src string, pos int) int {
	for {
		rest := strings.TrimLeftFunc(src[pos:], unicode.IsSpace)
		pos = len(src) - len(rest)
		if !strings.HasPrefix(rest, "#") {
			return pos
		}
		comment, _, _ := strings.Cut(rest, "\n")
		pos += len(comment)
	}
}

// quotedLen returns the length of the quoted word that s begins with, or -1.
func quotedLen(s string) int {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return -1
}

type parser struct {
	src    string
	tokens []token
}

func (p *parser) at(text string) bool { return len(p.tokens) > 0 && p.tokens[0].text == text }

func (p *parser) take() token {
	t := p.tokens[0]
	p.tokens = p.tokens[1:]
	return t
}

// statements reads up to a "}" or the end of the file.
func (p *parser) statements(topLevel bool) ([]*statement, error) {
	var list []*statement
	for len(p.tokens) > 0 && !p.at("}") {
		s, err := p.statement(topLevel)
		if err != nil {
			return nil, err
		}
		// A file's last server block may go without braces.
		if topLevel && s.open == nil && s.name() != "import" {
			if s.body, err = p.statements(false); err != nil {
				return nil, err
			}
		}
		list = append(list, s)
	}
	return list, nil
}

func (p *parser) statement(topLevel bool) (*statement, error) {
	if p.at("{") {
		return nil, fmt.Errorf(`line %d: "{" follows no zone or directive`, p.tokens[0].line)
	}
	s := &statement{words: []token{p.take()}}
	for len(p.tokens) > 0 && !p.at("{") && !p.at("}") {
		continued := topLevel && strings.HasSuffix(s.last().text, ",")
		if !continued && strings.Contains(p.src[s.last().end:p.tokens[0].start], "\n") {
			break
		}
		s.words = append(s.words, p.take())
	}
	s.end = s.last().end
	if !p.at("{") {
		if t := s.last(); strings.HasSuffix(t.text, "{") && p.src[t.start] != '"' {
			return nil, fmt.Errorf(`line %d: %q needs a space before "{"`, t.line, t.text)
		}
		return s, nil
	}
	s.open = new(p.take())
	var err error
	if s.body, err = p.statements(false); err != nil {
		return nil, err
	}
	if !p.at("}") {
		return nil, fmt.Errorf(`line %d: the "{" of %q is never closed`, s.open.line, s.name())
	}
	s.end = p.take().end
	return s, nil
}

func parseStatements(src string) ([]*statement, error) {
	tokens, err := tokenize(src)
	if err != nil {
		return nil, err
	}
	p := parser{src, tokens}
	list, err := p.statements(true)
	if err == nil && p.at("}") {
		return nil, fmt.Errorf(`line %d: "}" closes nothing`, p.tokens[0].line)
	}
	return list, err
}

// find returns the first statement of list with one of the names, or nil.
func find(list []*statement, names ...string) *statement {
	for _, s := range list {
		for _, name := range names {
			if s.name() == name {
				return s
			}
		}
	}
	return nil
}
