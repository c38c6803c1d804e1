package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/testing/fakecluster"
)

type world = fakecluster.World

// byHelm puts podptr's image and a stanza in the original Deployment.
func byHelm(stanza string) func(*world) {
	return func(w *world) {
		w.SetImage("coredns", fakecluster.FirstImage)
		w.EditCorefile("coredns", "errors", stanza)
	}
}

func crashed(reason string, ago time.Duration) func(*world) {
	return func(w *world) {
		pods := w.API.CoreV1().Pods("kube-system")
		pod, err := pods.Get(w.Context(), "coredns-podptr-0", metav1.GetOptions{})
		w.OK(err)
		pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 137, Reason: reason, FinishedAt: metav1.NewTime(time.Now().Add(-ago)),
		}
		_, err = pods.Update(w.Context(), pod, metav1.UpdateOptions{})
		w.OK(err)
	}
}

func reloads(log string) func(*world) { return func(w *world) { w.FailedReloads, w.PodLog = 1, log } }

func TestInspect(t *testing.T) {
	const (
		installed, stock = "format-1.yaml", "stock.yaml"
		jsonFailed       = `{"time":"2026-01-02T03:04:05Z","level":"ERROR","msg":"Corefile changed but reload failed: plugin/cache: bad TTL","plugin":"reload"}` + "\n"
		jsonComplete     = `{"time":"2026-01-02T03:04:05Z","level":"INFO","msg":"[INFO] Reloading complete"}` + "\n"
		failed, complete = "[ERROR] plugin/reload: Corefile changed but reload failed: plugin/cache: bad TTL\n", "[INFO] Reloading complete\n"
	)
	image := func(image string) func(*world) { return func(w *world) { w.SetImage(clusterdns.Name, image) } }
	edit := func(configMap, old, replacement string) func(*world) {
		return func(w *world) {
			w.EditCorefile(configMap, old, replacement)
			if configMap == clusterdns.Name { // as if its pods had loaded that
				w.EditDeployment(configMap, func(d *appsv1.Deployment) { d.Spec.Template.Annotations = nil })
			}
		}
	}
	for _, tc := range []struct {
		name, fixture string
		arrange       func(*world)
		codes, says   string
	}{
		{"well", installed, func(*world) {}, "", "coredns-podptr-2   true    v1.15.0-podptr.9   synced   7         member=4   node1   example.org/podptr:1\n\nOptions: alias svc db\nThe Corefile is in step"},
		{"not installed", stock, func(*world) {}, "not-installed", "coredns-0   true    1.12.1    absent   -"},
		{"drift", installed, edit("coredns", "errors", "log"), "drift", "-    errors\n+    log\n"},
		{"stock is back", installed, func(w *world) { w.Scale("coredns", 1) }, "podptr-absent stock-running", "scales it to 0:\n    kubectl podptr install\n"},
		{"stock is gone", installed, func(w *world) { w.Delete("deployments/coredns") }, "cannot-compare", "no longer exists"},
		{"unsynced", installed, image(fakecluster.UnsyncedImage), "not-synced", "syncing"},
		{"deaf", installed, image(fakecluster.DeafImage), "no-dns wrong-answer", "it answers SERVFAIL"},
		{"no port-forward", installed, func(w *world) { w.NoPortForward = true }, "metrics-unreadable", "no route to the node"},
		{"pending", installed, func(w *world) { w.KeepPending("coredns-podptr-1") }, "pod-not-ready", "cannot be scheduled: no node has room"},

		{"crashing", installed, image(fakecluster.CrashingImage), "no-dns pod-crashes", "its log ends:\n    Unknown directive"},
		{"back from a crash", installed, crashed("OOMKilled", time.Minute), "pod-crashes", "memory limit"},
		{"crashed long ago", installed, crashed("Error", time.Hour), "", ""},
		{"node rebooted", installed, crashed("Unknown", time.Minute), "", ""},

		{"good edit by hand", installed, edit(clusterdns.Name, "alias svc db", "wait 2s"), "", ""},
		{"bad option", installed, edit(clusterdns.Name, "alias svc db", "wait 10s"), "corefile-invalid", "line 3: \"wait 10s\": too long"},
		{"bad directive", installed, edit(clusterdns.Name, "errors", "erors"), "corefile-invalid drift", `no directive "erors"`},
		{"unclosed", installed, edit(clusterdns.Name, "errors", "errors {"), "corefile-invalid cannot-compare", "never closed"},
		{"reload failed", installed, reloads(complete + failed), "corefile-invalid", "plugin/cache: bad TTL"},
		{"reload fixed", installed, reloads(failed + complete), "", ""},
		{"podptr in stock's Corefile", stock, edit("coredns", "errors", "podptr"), "corefile-invalid podptr-absent", "Take podptr out of it again"},

		{"ConfigMap deleted", installed, func(w *world) { w.Delete("configmaps/coredns-podptr") }, "corefile-invalid unfinished", "no such ConfigMap"},
		{"Deployment deleted", installed, func(w *world) { w.Delete("deployments/coredns-podptr") }, "no-dns unfinished", "finishes it:\n    kubectl podptr install --image"},
		{"both deleted", installed, func(w *world) { w.Delete("deployments/coredns-podptr", "configmaps/coredns-podptr") }, "no-dns not-installed", "CoreDNS back:\n    kubectl podptr uninstall"},

		{"Helm", stock, byHelm("podptr"), "", "was not put there by install"},
		{"Helm with a bad option", stock, byHelm("podptr {\nttl -1\n}"), "corefile-invalid", "in place of podptr's stanza"},
		{"reload failed, in JSON", installed, reloads(jsonComplete + jsonFailed), "corefile-invalid", "plugin/cache: bad TTL"},
		{"reload fixed, in JSON", installed, reloads(jsonFailed + jsonComplete), "", ""},
		{"wrong domain", installed, edit(clusterdns.Name, "podptr {", "podptr 10.244.0.0/16 svc.cluster.local {"), "wrong-domain", "configure --set 'podptr 10.244.0.0/16 cluster.local'"},
		{"misspelt option", installed, edit(clusterdns.Name, "alias svc db", "assume bd/etcd"), "", "Warning: podptr's option assume names namespace bd"},
		{"stock is newer", installed, func(w *world) { w.SetImage("coredns", "example.org/coredns:v1.15.1") }, "", "has CoreDNS 1.15.1, and podptr's image only 1.15.0"},
		{"edits that install would refuse", installed, edit(clusterdns.Name, "errors", "log"), "drift", "gives those edits up:\n    kubectl podptr install --force"},
		{"an edit that nothing reloads", installed, func(w *world) { w.EditCorefile(clusterdns.Name, "alias svc db", "wait 2s") }, "not-loaded", "has no reload"},
		{"a pattern", installed, edit(clusterdns.Name, "alias svc db", "assume hcp-*/etcd"), "", "Options: assume hcp-*/etcd\nThe Corefile is in step with ConfigMap coredns.\n<nil>"},
		{"a log that commands the terminal", installed, func(w *world) { w.FailedReloads, w.PodLog = 1, failed[:len(failed)-1]+"\x1b[2J\n" }, "corefile-invalid", `bad TTL\x1b[2J`},
		{"no DNS Service", stock, func(w *world) { w.Delete("services/kube-dns") }, "not-installed", "install --standalone --image"},
		{"a cloud's DNS", stock, func(w *world) { w.LikeAKS(); w.Scale("coredns", 0) }, "not-installed", "no DNS pods to replace"},
		{"managed", stock, (*world).LikeAKS, "not-installed", "kubectl podptr install --standalone --image"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			fakecluster.Run(t, tc.fixture, func(ctx context.Context, w *world) {
				tc.arrange(w)
				wantReport(ctx, w, tc.codes, tc.says)
			})
		})
	}
}

func TestJSON(t *testing.T) {
	fakecluster.Run(t, "format-1.yaml", func(ctx context.Context, w *world) {
		w.Scale(clusterdns.Name, 1)
		w.Add(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "db"}}`)
		report, err := Inspect(ctx, w.Env)
		w.OK(err)
		var out strings.Builder
		w.OK(cmdutil.WriteJSON(&out, report))
		const want = `{"healthy":true,"installedBy":"install","service":"kube-system/kube-dns","route":"replaced","replicas":[{"pod":"coredns-podptr-0","node":"node1",` +
			`"image":"example.org/podptr:1","ready":true,"version":"v1.15.0-podptr.9","podptr":"synced","members":7,"waits":{"member":4,"timeout":0}}],` +
			`"options":["aliassvcdb"],"coverage":[],"problems":[],"warnings":[]}`
		if got := strings.Join(strings.Fields(out.String()), ""); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	})
}

func wantReport(ctx context.Context, w *world, wantCodes, says string) {
	w.T.Helper()
	w.Writes = nil
	report, err := Inspect(ctx, w.Env)
	w.OK(err)
	var codes []string
	for _, p := range report.Problems {
		codes = append(codes, p.Code)
	}
	var out strings.Builder
	w.OK(report.WriteText(&out))
	fmt.Fprintln(&out, report.Err())
	if got := strings.Join(slices.Compact(codes), " "); got != wantCodes || report.Healthy != (got == "") || !strings.Contains(out.String(), says) {
		w.T.Errorf("got %q, healthy %t, and:\n%s\nwant %q and %q", got, report.Healthy, &out, wantCodes, says)
	}
	if len(w.Writes) > 0 {
		w.T.Errorf("it wrote %v", w.Writes)
	}
}
