package remedy_test

import (
	"io/fs"
	"maps"
	"os"
	"path"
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
		case name == "bin" || name == ".git":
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

func TestEveryKindIsFollowed(t *testing.T) {
	declaration, call := regexp.MustCompile(`(?m)^(?:var |\t)(\w+) += (?:remedy\.)?NewKind\(`), regexp.MustCompile(`= (?:remedy\.)?NewKind\(|remedy\.NewKind\(`)
	var kinds []string
	tests := map[string]string{} // by directory
	eachGoFile(t, func(name, text string) {
		if strings.HasSuffix(name, "_test.go") {
			// A test that only asks whether a step is there does not follow it.
			tests[path.Dir(name)] += regexp.MustCompile(`steptest\.Has\(.*`).ReplaceAllString(text, "")
			return
		}
		declared := declaration.FindAllStringSubmatch(text, -1)
		for _, match := range declared {
			kinds = append(kinds, path.Base(path.Dir(name))+"."+match[1])
		}
		if len(call.FindAllString(text, -1)) != len(declared) || strings.Contains(text, "remedy.Step{Text") {
			t.Errorf("%s makes a step of no kind that is a package-level variable", name)
		}
	})
	if len(kinds) == 0 {
		t.Fatal("found no kind")
	}
	for _, kind := range kinds {
		named := regexp.MustCompile(`\b` + regexp.QuoteMeta(kind) + `\b`)
		if !slices.ContainsFunc(slices.Collect(maps.Values(tests)), func(text string) bool { return strings.Contains(text, "steptest.Take(") && named.MatchString(text) }) {
			t.Errorf("no test follows a step of the kind %s", kind)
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
	step := remedy.NewKind("Give %s this, in %s:").Step("100%s", "a file").With("a NAME\nb").Placeholder("NAME", "its name").Placeholder("ABSENT", "nothing")
	const want = "Give 100%s this, in a file:\n    a NAME\n    b\nReplace NAME with its name."
	if got := remedy.Text(step); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
