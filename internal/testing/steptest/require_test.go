package steptest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/podptr/podptr/internal/cli/remedy"
)

// Require fails a package whose tests do not carry out what it lists. This makes sure that no kind is left off every list.
func TestEveryKindIsRequired(t *testing.T) {
	var required []remedy.ID
	err := filepath.WalkDir("../../..", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "bin" || entry.Name() == ".git"):
			return fs.SkipDir
		case !strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			required = append(required, requiredIn(file)...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range remedy.Kinds() {
		if !slices.Contains(required, kind.ID) {
			t.Errorf("no TestMain calls steptest.Require with %q", kind.ID)
		}
	}
}

// requiredIn returns the arguments of those calls of Require that a file's TestMain makes unconditionally.
func requiredIn(file *ast.File) (ids []remedy.ID) {
	for _, declaration := range file.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok || function.Name.Name != "TestMain" {
			continue
		}
		for _, statement := range function.Body.List {
			expression, ok := statement.(*ast.ExprStmt)
			if !ok {
				continue
			}
			if call, ok := expression.X.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "steptest.Require" {
				for _, arg := range call.Args {
					ids = append(ids, remedy.ID(strings.Trim(types.ExprString(arg), `"`)))
				}
			}
		}
	}
	return ids
}

func TestAKindCountsOnlyOnceAPassingTestHasTakenIt(t *testing.T) {
	output, ids := remedy.Text(remedy.LabelPods.Step().With("a command"))+"\n", []remedy.ID{remedy.LabelPods.ID}
	carriedOut.Clear()
	t.Run("only seen", func(t *testing.T) {
		if !Has(output, remedy.LabelPods) {
			t.Errorf("found no step in %q", output)
		}
	})
	if len(notCarriedOut(ids)) == 0 {
		t.Error("a step that was only seen counts")
	}
	t.Run("taken", func(t *testing.T) { Take(t, output, remedy.LabelPods) })
	if missing := notCarriedOut(ids); len(missing) > 0 {
		t.Errorf("%q does not count", missing)
	}
}
