package corefile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// A stanzaText is the text of a podptr directive, with LF line ends.
type stanzaText struct {
	text       string // from the comments above it to its last line's end; empty if nobody has changed it
	afterZones string // the part of that with the options
}

func (b *block) title() string { return strings.Join(b.texts(), " ") }

// stanzasFor assigns each podptr stanza of f, which may be nil, to the block of
// next that succeeds its own. It fails rather than drop options.
func (f *File) stanzasFor(next *File) (map[*block]stanzaText, error) {
	stanzas := map[*block]stanzaText{}
	if f == nil {
		return stanzas, nil
	}
	for _, b := range f.blocks {
		if b.podptr() == nil {
			continue
		}
		s := f.stanzaText(b)
		successor := next.main
		if b != f.main {
			i := slices.IndexFunc(next.blocks, func(n *block) bool {
				_, taken := stanzas[n]
				return !taken && n != next.main && n.sameKeys(b)
			})
			if i < 0 {
				if s.text == "" || s.afterZones != "" && s.afterZones == f.stanzaText(f.main).afterZones {
					continue
				}
				return nil, fmt.Errorf("it no longer has server block %q, where podptr has options of its own; move or remove them first", b.title())
			}
			successor = next.blocks[i]
		}
		stanzas[successor] = s
	}
	return stanzas, nil
}

// sameKeys reports whether two blocks are for the same zones, however they spell them.
func (b *block) sameKeys(other *block) bool {
	if len(b.zones) == 0 { // on another port
		return b.title() == other.title()
	}
	return slices.Equal(sortedSet(slices.Clone(b.zones)), sortedSet(slices.Clone(other.zones)))
}

func (f *File) stanzaText(b *block) stanzaText {
	s := b.podptr()
	if s == nil {
		return stanzaText{}
	}
	start, end := f.commentsAbove(s.words[0].start), f.lineEnd(s.end)
	unchanged := start == s.words[0].start && strings.TrimSpace(f.src[s.last().end:end]) == "" &&
		(len(s.args()) == 0 || len(s.args()) == 1 && dns.CanonicalName(s.args()[0]) == f.domain)
	if unchanged {
		return stanzaText{}
	}
	lf := strings.NewReplacer("\r\n", "\n")
	return stanzaText{text: lf.Replace(f.src[start:end]), afterZones: lf.Replace(f.src[s.last().end:end])}
}

// commentsAbove returns where the comment lines directly above the statement at pos begin.
func (f *File) commentsAbove(pos int) int {
	for {
		before, ok := strings.CutSuffix(strings.TrimRight(f.src[:pos], " \t"), "\n")
		line := strings.TrimLeft(before[strings.LastIndexByte(before, '\n')+1:], " \t")
		if !ok || !strings.HasPrefix(line, "#") {
			return pos
		}
		pos = len(before) - len(line)
	}
}

// Outline returns the file's words and braces, leaving out comments, layout and
// podptr's stanzas. Files with one outline differ in nothing else.
//
// An installation stores a hash of this text, so its form must never change.
func (f *File) Outline() string {
	var out strings.Builder
	var write func([]*statement)
	write = func(list []*statement) {
		for _, s := range list {
			if s.name() == "podptr" {
				continue
			}
			out.WriteString(strings.Join(s.texts(), "\x00"))
			out.WriteString("{")
			write(s.body)
			out.WriteString("}")
		}
	}
	write(f.statements)
	return out.String()
}
