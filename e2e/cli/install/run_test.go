package install

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// kubectl runs in kube-system unless args say otherwise.
func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := cluster.Kubectl(t.Context(), append([]string{"--namespace=kube-system"}, args...)...)
	check(t, err)
	return out
}

// A cue is something to do once the command has printed some text.
type cue struct {
	after string
	do    func(*os.Process) error
}

// podptr runs the plugin through kubectl, as users do, and returns all its output.
func podptr(t *testing.T, on cue, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "kubectl", append([]string{"podptr"}, args...)...)
	pipe, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	var out strings.Builder
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		out.WriteString(lines.Text() + "\n")
		if on.do != nil && strings.Contains(lines.Text(), on.after) {
			check(t, on.do(cmd.Process))
			on.do = nil
		}
	}
	if !slices.Contains(args, "--dry-run") {
		t.Logf("$ kubectl podptr %s\n%s", strings.Join(args, " "), &out)
	}
	return out.String(), cmd.Wait()
}

func succeeds(t *testing.T, args ...string) string {
	t.Helper()
	out, err := podptr(t, cue{}, args...)
	check(t, err)
	return out
}

func fails(t *testing.T, cause string, args ...string) string {
	t.Helper()
	out, err := podptr(t, cue{}, args...)
	if err == nil || !strings.Contains(out, cause) {
		t.Fatalf("got %v, want a failure that says %q", err, cause)
	}
	return out
}

// wantProblem runs status, which must exit with 1 and report the problem with a remedy, which it returns.
func wantProblem(t *testing.T, code, says string) string {
	t.Helper()
	out, err := lab.Run(t.Context(), "kubectl", "podptr", "status", "--output=json")
	var report struct {
		Problems []struct{ Code, Cause, Remedy string }
	}
	check(t, json.Unmarshal([]byte(out), &report))
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Fatalf("got %v, want exit code 1, with:\n%s", err, out)
	}
	t.Log(err)
	for _, p := range report.Problems {
		if p.Code == code && p.Remedy != "" && strings.Contains(p.Cause+p.Remedy, says) {
			return p.Remedy
		}
	}
	t.Fatalf("no problem %s says %q", code, says)
	return ""
}

// step runs a subtest, with lookups until every pod that it stopped has gone. The next step
// builds on it, so a failure ends this test.
func step(t *testing.T, name string, do func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) { lab.WithLookups(t, func() { do(t); settle(t) }) }) {
		t.FailNow()
	}
}

// restoresDNS runs do while cluster DNS is down. DNS must come back, and lose no lookup from then on.
func restoresDNS(t *testing.T, do func()) {
	t.Helper()
	check(t, lab.Await(t.Context(), "cluster DNS to be down", time.Minute, func(ctx context.Context) error {
		pods, err := cluster.Client.CoreV1().Pods("kube-system").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp != nil || lab.IsReady(&pod) || !strings.HasPrefix(pod.Name, "coredns-podptr") {
				return fmt.Errorf("pod %s may still answer", pod.Name)
			}
		}
		if lab.LookUpAPIServer() == nil {
			return errors.New("it answers")
		}
		return nil
	}))
	done := make(chan struct{})
	var client sync.WaitGroup
	client.Go(func() {
		if err := cluster.AwaitKubeDNS(t.Context()); err != nil {
			t.Error(err)
			return
		}
		lab.WithLookups(t, func() { <-done })
	})
	defer client.Wait()
	defer close(done)
	do()
}
