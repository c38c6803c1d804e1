package corefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/stanza"
)

// An Option is one line of a podptr stanza, or the beginning of one.
type Option struct {
	words []string // as CoreDNS reads them
	typed []string // with their quotation marks
}

// ParseOption reads an option as a user has typed it, such as "alias svc db".
func ParseOption(line string) (Option, error) {
	tokens, err := tokenize(line)
	if err != nil {
		return Option{}, err
	}
	var o Option
	for _, t := range tokens {
		if t.text == "{" || t.text == "}" || strings.Contains(line[tokens[0].start:t.end], "\n") {
			return Option{}, errors.New("give one option, on one line and without braces")
		}
		o.words, o.typed = append(o.words, t.text), append(o.typed, line[t.start:t.end])
	}
	if len(tokens) == 0 {
		return Option{}, errors.New("it is empty")
	}
	return o, nil
}

func (o Option) String() string { return strings.Join(o.typed, " ") }

// Check returns the error with which podptr would refuse the option.
func (o Option) Check() error {
	text := "podptr {\n" + o.String() + "\n}"
	if o.words[0] == "podptr" {
		text = o.String()
	}
	if _, err := parseStanza(text, 1); err != nil && !errors.Is(err, errOnlyInPod) {
		_, cause, _ := strings.Cut(err.Error(), ": ") // the line number means nothing to the user
		return errors.New(cause)
	}
	return nil
}

// Set returns a copy of f that has o in every podptr stanza. A list gains the items that it lacks,
// and any other option is replaced. The line "podptr ZONES..." replaces the zones.
func (f *File) Set(o Option) (*File, error) {
	e := editor{File: f}
	for _, s := range f.stanzas() {
		switch start := stanza.ListStart(o.words[0]); {
		case o.words[0] == "podptr":
			e.setZones(s, o)
		case start > 0:
			e.addItems(s, o, start)
		default:
			e.setValue(s, o)
		}
	}
	return e.result()
}

func (e *editor) setZones(s *statement, o Option) {
	line := o.String()
	// In a server block without the kubernetes plugin, podptr has no other way to know the cluster domain.
	isDomain := func(zone string) bool { return dns.CanonicalName(zone) == e.domain }
	if given, _ := parseStanza(line, 1); given.Domain == "" && slices.ContainsFunc(s.args(), isDomain) {
		line += " " + strings.TrimSuffix(e.domain, ".")
	}
	e.replace(s.words[0].start, s.last().end, line)
}

func (e *editor) addItems(s *statement, o Option, start int) {
	var have, missing []string
	for _, line := range linesBeginning(s, o.words[:start]) {
		have = append(have, line.texts()[start:]...)
	}
	for _, item := range o.words[start:] {
		if !slices.Contains(have, item) {
			have, missing = append(have, item), append(missing, item)
		}
	}
	if len(missing) > 0 {
		e.append(s, strings.Join(slices.Concat(o.words[:start], missing), " "))
	}
}

func (e *editor) setValue(s *statement, o Option) {
	lines := linesBeginning(s, o.words[:1])
	if len(lines) == 0 {
		e.append(s, o.String())
		return
	}
	e.replace(lines[0].words[0].start, lines[0].end, o.String())
	for _, repeated := range lines[1:] {
		e.remove(repeated)
	}
}

// Unset returns a copy of f without the lines that begin with o, in any podptr stanza. If o has
// items of a list, only those go. A name that podptr does not know can be removed like any other.
func (f *File) Unset(o Option) (*File, error) {
	head, items := o.words, []string(nil)
	if start := stanza.ListStart(o.words[0]); start > 0 && len(o.words) > start {
		head, items = o.words[:start], o.words[start:]
	}
	e := editor{File: f}
	for _, s := range f.stanzas() {
		for _, line := range linesBeginning(s, head) {
			e.removeItems(line, len(head), items)
		}
	}
	if len(e.splices) == 0 && !stanza.Known(o.words[0]) {
		return nil, fmt.Errorf("podptr has no option %q", o.words[0])
	}
	edited, err := e.result()
	if err != nil {
		return nil, err
	}
	return edited.withoutEmptyBraces()
}

// removeItems takes items out of the list that begins at the word start, or the whole line if there are no items or none is left.
func (e *editor) removeItems(line *statement, start int, items []string) {
	stays := func(item string) bool { return !slices.Contains(items, item) }
	if len(items) == 0 || !slices.ContainsFunc(line.texts()[start:], stays) {
		e.remove(line)
		return
	}
	for i := start; i < len(line.words); i++ {
		if !stays(line.words[i].text) {
			e.replace(line.words[i-1].end, line.words[i].end, "")
		}
	}
}

func (f *File) withoutEmptyBraces() (*File, error) {
	e := editor{File: f}
	for _, s := range f.stanzas() {
		if s.open != nil && strings.TrimSpace(f.src[s.open.end:s.end]) == "}" {
			e.replace(s.last().end, s.end, "")
		}
	}
	return e.result()
}

// stanzas returns each podptr directive once, though a snippet may put it in several server blocks.
func (f *File) stanzas() []*statement {
	var list []*statement
	for _, b := range f.blocks {
		if s := b.podptr(); s != nil && !slices.Contains(list, s) {
			list = append(list, s)
		}
	}
	return list
}

func linesBeginning(s *statement, head []string) []*statement {
	return slices.DeleteFunc(slices.Clone(s.body), func(line *statement) bool {
		return len(line.words) < len(head) || !slices.Equal(line.texts()[:len(head)], head)
	})
}

// OptionLines returns what the podptr stanzas set, each once, as lines that [ParseOption] reads.
func (f *File) OptionLines() (lines []string) {
	for _, s := range f.stanzas() {
		for _, line := range append([]*statement{s}, s.body...) {
			text := f.src[line.words[0].start:line.last().end]
			if text != "podptr" && text+"." != "podptr "+f.domain && !slices.Contains(lines, text) {
				lines = append(lines, text)
			}
		}
	}
	return lines
}

// A Reference is a namespace or Service that an option names.
type Reference struct {
	Option, Namespace string
	Service           string // empty for the whole namespace
}

// References returns the items of all lists in the podptr stanzas, each once, but for patterns.
func (f *File) References() (refs []Reference) {
	for _, s := range f.stanzas() {
		for _, line := range s.body {
			start := stanza.ListStart(line.name())
			if start == 0 || start > len(line.words) {
				continue
			}
			for _, item := range line.texts()[start:] {
				ref := Reference{Option: line.name()}
				if ref.Namespace, ref.Service, _ = strings.Cut(item, "/"); !hasVariable(item) && !stanza.IsPattern(item) && !slices.Contains(refs, ref) {
					refs = append(refs, ref)
				}
			}
		}
	}
	return refs
}
