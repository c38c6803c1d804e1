package standalone

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// wantTrueLimit has the test command measure the limit for pods that ask nameserver, or else cluster DNS.
// A real member must join if its address is a second earlier than that, and not if it is a second later.
func wantTrueLimit(t *testing.T, test []string, nameserver string) {
	args := slices.Concat([]string{"podptr"}, test, []string{"--output=json"})
	if nameserver != "" {
		args = append(args, "--dns="+nameserver)
	}
	out, err := lab.Run(t.Context(), "kubectl", args...)
	rig.Check(t, err)
	var report struct{ PatienceSeconds *float64 }
	if rig.Check(t, json.Unmarshal([]byte(out), &report)); report.PatienceSeconds == nil {
		t.Fatalf("it measured no limit:\n%s", out)
	}
	limit := time.Duration(*report.PatienceSeconds * float64(time.Second))
	t.Logf("%s: test measures %s", t.Name(), limit)

	namespace, delays := "limit-"+strings.ReplaceAll(filepath.Base(t.Name()), "_", "-"), make(chan time.Duration, 1)
	etcd, err := cluster.StartEtcd(t.Context(), lab.EtcdOptions{Namespace: namespace, Nameserver: nameserver,
		EditPod: rig.ReportLate(t, cluster, namespace, func(ctx context.Context, pod, _ string) {
			select {
			case <-time.After(time.Until(startOf(ctx, namespace, pod).Add(<-delays))):
			case <-ctx.Done():
			}
		})})
	rig.Check(t, err)
	defer func() { rig.Check(t, etcd.Clear()) }()
	for _, delay := range []time.Duration{limit - time.Second, limit + time.Second} {
		delays <- delay
		result, err := etcd.Join(t.Context())
		if rig.Check(t, err); result.Joined != (delay < limit) {
			t.Errorf("with an address that is %s late, a member joined: %t", delay, result.Joined)
		}
	}
}

// startOf returns the time of the first line in a member's log. The API has no log while a hook runs, so it reads the node's file.
func startOf(ctx context.Context, namespace, pod string) (start time.Time) {
	_ = lab.Await(ctx, "the log", time.Minute, func(context.Context) error { // without it, the join comes out wrong
		files, _ := filepath.Glob("/var/log/pods/" + namespace + "_" + pod + "_*/etcd/0.log")
		log, err := os.ReadFile(strings.Join(files, ""))
		if stamp, _, _ := strings.Cut(string(log), " "); err == nil {
			start, err = time.Parse(time.RFC3339Nano, stamp)
		}
		return err
	})
	return start
}
