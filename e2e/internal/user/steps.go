package user

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
	"github.com/podptr/podptr/internal/version"
)

// The registry that the manual names, and podptr's image there.
const (
	Registry = "registry.example.org"
	Image    = Registry + "/podptr:" + version.Tag
)

// Follow runs the commands of a step in output. values fill its placeholders, as in [steptest.Take].
func Follow(t *testing.T, output string, kind remedy.Kind, values ...string) string {
	t.Helper()
	return Run(t, steptest.Take(t, output, kind, values...))
}

var codeBlock = regexp.MustCompile("(?s)```(?:sh|yaml)\n(.*?)```")

// Manual returns the blocks of commands or YAML that stand under a heading of a page in docs, before the next heading.
func Manual(t *testing.T, page, heading string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(lab.Root(), "docs", page))
	rig.Check(t, err)
	_, section, _ := strings.Cut(string(text), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, match := range codeBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if blocks == nil {
		t.Fatalf("docs/%s has no block under %q", page, heading)
	}
	return blocks
}

// Paste returns an edit that puts pieces of YAML into a pod's spec.
func Paste(t *testing.T, pieces ...string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		for _, piece := range pieces {
			if err := yaml.UnmarshalStrict([]byte(piece), pod); err != nil {
				t.Errorf("pasting into a pod's spec: %v\n%s", err, piece)
			}
		}
	}
}
