package corefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/stanza"
)

// Edits are changes to podptr's options. Every Unset comes before every Set.
type Edits struct{ Set, Unset []Option }

// ParseEdits reads the values of configure's --set and --unset, and refuses an option that podptr would.
func ParseEdits(set, unset []string) (Edits, error) {
	var e Edits
	if len(set)+len(unset) == 0 {
		return e, errors.New("give --set or --unset, as in: kubectl podptr configure --set 'alias svc db/etcd'")
	}
	for _, line := range set {
		o, err := ParseOption(line)
		if err == nil {
			err = o.Check()
		}
		if err != nil {
			return e, fmt.Errorf("--set: %w", err)
		}
		e.Set = append(e.Set, o)
	}
	for _, line := range unset {
		o, err := ParseOption(line)
		if err != nil {
			return e, fmt.Errorf("--unset: %w", err)
		}
		e.Unset = append(e.Unset, o)
	}
	return e, nil
}

// NewOption returns the option with these words, none of which may need quotation marks.
func NewOption(words ...string) Option { return Option{words, words} }

// Then returns the edits of e, followed by those of next.
func (e Edits) Then(next Edits) Edits {
	return Edits{slices.Concat(e.Set, next.Set), slices.Concat(e.Unset, next.Unset)}
}

// Edit returns a copy of f with the edits. It fails unless podptr would then start, and name members in the cluster domain.
func (f *File) Edit(e Edits) (_ *File, err error) {
	for _, o := range e.Unset {
		if f, err = f.Unset(o); err != nil {
			return nil, fmt.Errorf("--unset: %w", err)
		}
	}
	for _, o := range e.Set {
		if f, err = f.Set(o); err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
	}
	if err := f.CheckStanzas(); err != nil {
		return nil, fmt.Errorf("the Corefile would still not start: %w; set or unset that option too", err)
	}
	if err := f.CheckDomain(); err != nil {
		return nil, fmt.Errorf("%w; set the zones with %s, or with no domain", err, strings.TrimSuffix(f.Domain(), "."))
	}
	return f, nil
}

// Repair returns the edits that take out of podptr's stanzas what Edit would refuse, and keep all the rest.
func (f *File) Repair() (e Edits) {
	var repaired []string
	for _, s := range f.stanzas() {
		if _, err := parseStanza(strings.Join(s.texts(), " "), 1); err != nil && !errors.Is(err, errOnlyInPod) || f.hasWrongDomain(s) {
			e.Set = append(e.Set, f.zonesOption(s))
		}
		for _, line := range s.body {
			name := line.name()
			lines := linesBeginning(s, []string{name})
			repeated := len(lines) > 1 && stanza.ListStart(name) == 0
			if slices.Contains(repaired, name) || !repeated && f.optionAt(line).Check() == nil {
				continue
			}
			repaired, e.Unset = append(repaired, name), append(e.Unset, NewOption(name))
			for _, line := range lines {
				if sound := f.optionAt(line).withoutBadItems(); sound.Check() == nil {
					e.Set = append(e.Set, sound)
				}
			}
		}
	}
	return e
}

// zonesOption returns the first line of a stanza with only its ranges, and the cluster domain.
func (f *File) zonesOption(s *statement) Option {
	ranges := slices.DeleteFunc(s.args(), func(zone string) bool {
		o, err := parseStanza("podptr "+zone, 1)
		return err != nil && !errors.Is(err, errOnlyInPod) || o.Domain != ""
	})
	return NewOption(slices.Concat([]string{"podptr"}, ranges, []string{strings.TrimSuffix(f.domain, ".")})...)
}

// WithZones returns the option that gives the first stanza its present ranges, more, and the cluster domain.
func (f *File) WithZones(more ...string) Option {
	words := f.zonesOption(f.stanzas()[0]).words
	return NewOption(slices.Insert(words, len(words)-1, more...)...)
}

func (f *File) optionAt(line *statement) Option {
	var o Option
	for _, word := range line.words {
		o.words, o.typed = append(o.words, word.text), append(o.typed, f.src[word.start:word.end])
	}
	return o
}

func (o Option) withoutBadItems() Option {
	start := stanza.ListStart(o.words[0])
	if start == 0 || start > len(o.words) {
		return o
	}
	head := o.words[:start]
	with := func(items ...string) Option { return NewOption(slices.Concat(head, items)...) }
	return with(slices.DeleteFunc(slices.Clone(o.words[start:]), func(item string) bool { return with(item).Check() != nil })...)
}
