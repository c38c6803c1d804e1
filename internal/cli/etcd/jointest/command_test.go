package jointest

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/diagnose"
	"github.com/podptr/podptr/internal/cli/kube"
)

func exitCode(err error) int {
	if failure, ok := errors.AsType[cmdutil.ExitError](err); ok {
		return failure.Code
	}
	return 0
}

// execute runs the command against a cluster that cannot be reached.
func execute(args ...string) (stdout string, err error) {
	streams, _, out, _ := genericiooptions.NewTestIOStreams()
	cmd := NewCommand(func() (kube.Cluster, error) { return kube.Cluster{}, errors.New("no cluster") }, streams)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(args)
	err = cmd.Execute()
	return out.String(), err
}

func TestBadCommandLine(t *testing.T) {
	for args, want := range map[string]string{
		"etcd":                                  `unexpected argument "etcd"`,
		"--nodes=0":                             "--nodes is 0",
		"--nodes=all":                           `invalid argument "all"`,
		"--timeout=0":                           "--timeout is 0s",
		"--etcd-image=":                         `--etcd-image is ""`,
		"--etcd-image=https://example.org/etcd": "must name an image",
		"--cluster-domain=":                     `--cluster-domain is ""`,
		"--cluster-domain=a_b":                  "must be a domain",
		"--cluster-domain=Cluster.Local.":       "no cluster",
		"-oyaml":                                "must be text or json",
		"--dns=podptr.podptr":                   "must be an IP address",
		"--dns=10.96.0.10:53":                   "without a port",
		"--dns=fd00::53":                        "no cluster",
		"--image=x":                             "unknown flag",
	} {
		t.Run(args, func(t *testing.T) {
			stdout, err := execute(args)
			wantError(t, err, want)
			if exitCode(err) != cmdutil.ExitUnknown || stdout != "" {
				t.Errorf("got exit code %d and output %q, want %d and none", exitCode(err), stdout, cmdutil.ExitUnknown)
			}
		})
	}
}

func TestJSONTellsWhyItCouldNotTest(t *testing.T) {
	stdout, _ := execute("-ojson")
	var got bytes.Buffer
	must(t, json.Compact(&got, []byte(stdout)))
	const want = `{"namespace":"","seedNode":"","podptr":null,"route":"unknown","announcedBy":"","patienceSeconds":null,"limitIsMinimum":false,"joins":[],"findings":[],"warnings":[],"error":"no cluster"}`
	if got.String() != want {
		t.Errorf("got %s, want %s", &got, want)
	}
}

func TestReport(t *testing.T) {
	joined := join{Node: "node2", Result: resultJoined, AddressDelay: new(0.84), Margin: new(8.16)}
	refused := join{Node: "node3", Result: resultRefused}
	for _, tc := range []struct {
		name      string
		report    report
		code      int
		text, err string
	}{
		{
			name:   "passed",
			report: report{Podptr: new(true), Limit: new(9.0), Joins: []join{joined}, Warnings: []string{"could not remove it"}},
			text: `Warning: could not remove it.

NODE    RESULT   ADDRESS REPORTED AFTER   MARGIN
node2   joined   0.8s                     8.2s

An address may be reported 9.0s late here. MARGIN is what each member had left of that.

Passed: 1 of 1 new members joined on their first start.
`,
		},
		{
			name: "refused, and then interrupted",
			report: report{Podptr: new(false), Joins: []join{joined, refused}, Error: "interrupted",
				Findings: []diagnose.Finding{{Code: "a-code", Severity: "error", Message: "The cause.\nthe evidence", Fix: "Assume db/podptr-test-x7k2p-etcd."}}},
			code: cmdutil.ExitFault,
			text: `
NODE    RESULT    ADDRESS REPORTED AFTER
node2   joined    0.8s
node3   refused   unknown

error: a-code
  The cause.
    - the evidence
  Fix: Assume db/podptr-test-x7k2p-etcd.

That fix names the test's own etcd. Put your etcd's namespace and Service in its place.

Failed: 1 of 2 new members met a refusal.
`,
			err: "interrupted",
		},
		{
			name:   "incomplete is no pass",
			report: report{Podptr: new(true), Limit: new(9.0), LimitIsMinimum: true, Joins: []join{joined}, Error: "its log ends:\n\x1b[2J"},
			code:   cmdutil.ExitUnknown,
			text: `
NODE    RESULT   ADDRESS REPORTED AFTER   MARGIN
node2   joined   0.8s                     at least 8.2s

An address may be reported at least 9.0s late here. MARGIN is what each member had left of that.

`,
			err: "could not test: its log ends:\n\\x1b[2J",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var text strings.Builder
			must(t, tc.report.writeText(&text))
			if diff := cmp.Diff(tc.text, text.String()); diff != "" {
				t.Errorf("the report (-want +got):\n%s", diff)
			}
			if err := tc.report.exit(); exitCode(err) != tc.code || err != nil && err.Error() != tc.err {
				t.Errorf("got exit code %d and %q, want %d and %q", exitCode(err), err, tc.code, tc.err)
			}
		})
	}
}
