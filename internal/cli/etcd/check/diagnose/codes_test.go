package diagnose

import (
	"os"
	"strings"
	"testing"
)

func TestEveryCodeHasASection(t *testing.T) {
	manual, err := os.ReadFile("../../../../../docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	for code := range catalogue {
		if !strings.Contains(string(manual), "\n### "+string(code)+"\n") {
			t.Errorf("docs/troubleshooting.md has no section for %s", code)
		}
	}
}
