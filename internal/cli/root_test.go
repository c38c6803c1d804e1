package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/version"
)

// None of these command lines may reach a cluster.
func TestCommandLine(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", empty)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for _, tc := range []struct {
		args string
		code int
		want string // on standard output for code 0, or else standard error
	}{
		{"version", 0, version.Tag + "\n"},
		{"install --help", 0, "kubectl podptr install --image registry.example.org/podptr:" + version.Tag},
		{"instal", 1, "Did you mean this?\n\tinstall"},
		{"install --image=", 1, `--image is "", but must name an image`},
		{"configure", 1, "give --set or --unset"},
		{"configure --set wait=2s", 1, `unknown property "wait=2s"`},
		{"install --overrides {spec", 1, "--overrides is not a JSON object"},
		{"test --overrides {\"spec\":{\"toleration\":[]}}", 2, `unknown field "toleration"`},
		{"install --route forward", 1, "--route goes with --standalone"},
		{"install --standalone --route back", 1, "must be direct or forward"},
		{"status -o yaml", 1, "must be text or json"},
		{"install --image https://example.org/podptr", 1, "must name an image"},
		{"install example.org/podptr", 1, `unknown command "example.org/podptr"`},
		{"uninstall --timeout 0", 1, "--timeout is 0s, but must be positive"},
		{"status", 1, "no cluster is configured"},
		{"check etcd", 2, "no cluster is configured"},
		{"status --kubeconfig " + empty + ".missing", 1, "config.missing"},
	} {
		t.Run(tc.args, func(t *testing.T) {
			streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
			code := Run(strings.Fields(tc.args), streams)
			got, other := stdout, stderr
			if tc.code != 0 {
				got, other = stderr, stdout
			}
			if code != tc.code || !strings.Contains(got.String(), tc.want) || other.Len() > 0 {
				t.Errorf("got code %d, output %q and errors %q; want code %d and %q", code, stdout, stderr, tc.code, tc.want)
			}
		})
	}
}
