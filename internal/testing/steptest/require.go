package steptest

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/podptr/podptr/internal/cli/remedy"
)

// carriedOut has the ID of each kind that a test of this process has taken, and then passed.
var carriedOut sync.Map

func recordIfPassed(tb testing.TB, kind remedy.Kind) {
	tb.Helper()
	tb.Cleanup(func() {
		if !tb.Failed() && !tb.Skipped() {
			carriedOut.Store(kind.ID, true)
		}
	})
}

// Require fails the package unless passing tests have carried out a step of each of these kinds. TestMain calls
// it after m.Run. A test of this package sees to it that every kind is required by some TestMain.
func Require(ids ...remedy.ID) {
	if !ranAllTests() {
		return
	}
	if missing := notCarriedOut(ids); len(missing) > 0 {
		fmt.Printf("FAIL: no passing test of this package has carried out a step of these kinds: %q\n", missing)
		os.Exit(1)
	}
}

func notCarriedOut(ids []remedy.ID) []remedy.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id remedy.ID) bool { _, done := carriedOut.Load(id); return done })
}

func ranAllTests() bool {
	value := func(name string) string { return flag.Lookup("test." + name).Value.String() }
	return (value("run") == "" || value("run") == ".") && value("skip") == "" && value("list") == ""
}
