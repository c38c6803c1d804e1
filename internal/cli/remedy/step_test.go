package remedy_test

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/podptr/podptr/internal/cli/remedy"
)

// eachGoFile visits the Go files of the repository, e2e's too.
func eachGoFile(t *testing.T, visit func(name, text string)) {
	root := os.DirFS("../../..")
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "bin" || name == ".git"):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(name, ".go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		visit(name, string(text))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestNoTwoKindsShareAnIDOrAnInstruction(t *testing.T) {
	kinds := remedy.Kinds()
	for i, kind := range kinds {
		if slices.ContainsFunc(kinds[:i], func(other remedy.Kind) bool { return other.ID == kind.ID || other.Format == kind.Format }) {
			t.Errorf("%+v repeats an earlier kind", kind)
		}
	}
}

func TestLinksToTheManual(t *testing.T) {
	link, links := regexp.MustCompile(`\\?"([A-Z][^"\\\n]*)\\?" in (docs/[\w-]+\.md)`), 0
	eachGoFile(t, func(name, text string) {
		if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, "remedy/step.go") {
			return
		}
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			links++
			page, err := os.ReadFile("../../../" + match[2])
			if err != nil || !strings.Contains(string(page), "# "+match[1]+"\n") {
				t.Errorf("%s points to %s, which is not there", name, match[0])
			}
		}
	})
	if links == 0 {
		t.Error("found no link")
	}
}

func TestWordsOfAStepStayText(t *testing.T) {
	step := remedy.Kind{Format: "Give %s this, in %s:"}.Step("100%s", "a file").With("a NAME\nb").Placeholder("NAME", "its name").Placeholder("ABSENT", "nothing")
	const want = "Give 100%s this, in a file:\n    a NAME\n    b\nReplace NAME with its name."
	if got := remedy.Text(step); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
