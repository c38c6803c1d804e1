package remedy

import (
	"slices"
	"strings"
)

// A Step is one thing that podptr tells somebody to do. Only a [Kind], [Look] and [Say] make one.
type Step struct {
	Text string
	// Lines are to be typed or pasted. Each may itself have several.
	Lines []string
	// Notes follow them. They explain placeholders, and say what else the step needs.
	Notes []string

	id ID
}

// An ID tells steps apart, so that no code has to go by their wording. A step that no code refers to has none.
type ID string

// Is reports whether s has an ID.
func (s Step) Is(id ID) bool { return s.id == id }

// SameInstruction reports whether two steps tell the user the same, whatever lines they have for pasting.
func (s Step) SameInstruction(other Step) bool { return s.id == other.id && s.Text == other.Text }

// WithID returns the step with an ID.
func (s Step) WithID(id ID) Step {
	s.id = id
	return s
}

// A Kind is a sort of step whose lines change something. Package steptest demands a test
// for each, which takes it from a command's output and carries it out.
type Kind struct {
	ID ID
	// Format is the instruction, with a %s for each word that varies. Tests find a step by it, so no two kinds share one.
	Format string
}

var catalogue []Kind

func newKind(id ID, format string) Kind {
	catalogue = append(catalogue, Kind{id, format})
	return Kind{id, format}
}

// Kinds returns all that there are.
func Kinds() []Kind { return slices.Clone(catalogue) }

// Step returns a step of this kind, whose instruction has the words in place of each %s.
func (k Kind) Step(words ...string) Step {
	text := k.Format
	var filled strings.Builder
	for _, word := range words {
		before, after, _ := strings.Cut(text, "%s")
		filled.WriteString(before + word)
		text = after
	}
	return Step{Text: filled.String() + text, id: k.ID}
}

// With returns the step with lines to type or paste.
func (s Step) With(lines ...string) Step {
	s.Lines = slices.Concat(s.Lines, lines)
	return s
}

// Note returns the step with a sentence after its lines.
func (s Step) Note(sentence string) Step {
	s.Notes = slices.Concat(s.Notes, []string{sentence})
	return s
}

// Placeholder returns the step with an explanation of a word in capitals, if its lines have that word.
func (s Step) Placeholder(word, meaning string) Step {
	if !strings.Contains(strings.Join(s.Lines, "\n"), word) {
		return s
	}
	return s.Note("Replace " + word + " with " + meaning + ".")
}

// Look returns a step whose command only reads.
func Look(text, command string) Step { return Step{Text: text, Lines: []string{command}} }

// Say returns a step that is only a sentence, for what no test can carry out. It should point to the manual,
// in the form `"Heading" in docs/page.md`, which TestLinksToTheManual checks.
func Say(sentence string) Step { return Step{Text: sentence} }

// Or returns the step as an alternative to one before it.
func (s Step) Or() Step {
	s.Text = "Or " + strings.ToLower(s.Text[:1]) + s.Text[1:]
	return s
}

// Print returns the step's lines of output, with indent before those that are for pasting.
func (s Step) Print(indent string) []string {
	out := []string{s.Text}
	for _, text := range s.Lines {
		for line := range strings.SplitSeq(text, "\n") {
			out = append(out, indent+line)
		}
	}
	return append(out, s.Notes...)
}

// Text returns steps as the commands print them.
func Text(steps ...Step) string {
	var lines []string
	for _, s := range steps {
		lines = append(lines, s.Print("    ")...)
	}
	return strings.Join(lines, "\n")
}
