package install

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

func TestTroubleAndItsRemedy(t *testing.T) {
	fromRelease(t, "e4b64cc")

	step(t, "stock is back", func(t *testing.T) {
		user.Kubectl(t, inSystem, "scale", "deployment/coredns", "--replicas=1")
		wantProblem(t, "stock-running", "kubectl podptr install")
		succeeds(t, "install")
		wantServing(t, 2, earlierImage)
	})
	step(t, "an option that only the trial pod refuses", func(t *testing.T) {
		failsWithoutTrace(t, "no such file", "configure", "--set", "kubeconfig /missing")
	})
	step(t, "a bad edit, and then a drain", func(t *testing.T) {
		setCorefile(t, "coredns-podptr", strings.Replace(corefile(t, "coredns-podptr"), "podptr", "podptr {\n        wait 10s\n    }", 1))
		wantProblem(t, "corefile-invalid", `"wait 10s": too long`)

		user.Kubectl(t, inSystem, "delete", "--wait=false", strings.Fields(user.Kubectl(t, inSystem, "get", "pods", "--selector=k8s-app=kube-dns", "--output=name"))[0])
		rig.Check(t, lab.Await(t.Context(), "the replacement to crash", time.Minute, func(context.Context) error {
			if user.Kubectl(t, inSystem, "get", "pods", "--output=jsonpath={..lastState.terminated.exitCode}") == "" {
				return errors.New("no pod has")
			}
			return nil
		}))
		wantProblem(t, "pod-crashes", "logs --previous")

		succeeds(t, "configure", "--unset", "wait", "--set", "alias svc db", "--set", "assume db/etcd")
		wantServing(t, 2, earlierImage)
		succeeds(t, "status")
		if got := corefile(t, "coredns-podptr"); !strings.Contains(got, "podptr {\n        alias svc db\n        assume db/etcd\n    }") {
			t.Errorf("got the Corefile:\n%s", got)
		}
	})
}

// Only CoreDNS can tell that another plugin's argument is wrong. It does so here in its JSON log.
func TestStatusSeesAFailedReload(t *testing.T) {
	startRelease(t, "e4b64cc", strings.NewReplacer("  reload\n", "  reload 2s 1s\n", "- -conf\n", "- -log-format=json\n        - -conf\n"))
	awaitDNS(t)
	good := corefile(t, "coredns-podptr")

	reloadUntil := func(text string, ok func(status string) bool) {
		setCorefile(t, "coredns-podptr", text)
		rig.Check(t, lab.Await(t.Context(), "cluster DNS to reload", 3*time.Minute, func(ctx context.Context) error {
			user.RefreshVolumes(t)
			if out, err := lab.Run(ctx, "kubectl", "podptr", "status", "--output=json"); !ok(out) {
				return errors.Join(errors.New(out), err)
			}
			return nil
		}))
	}
	lab.WithLookups(t, func() {
		reloadUntil(strings.Replace(good, "max_concurrent 1000", "max_concurrent many", 1), func(status string) bool {
			return strings.Contains(status, "the last reload failed: ") && strings.Contains(status, "plugin/forward")
		})
		reloadUntil(good, func(status string) bool {
			return strings.Count(status, `"synced"`) == 2 && !strings.Contains(status, "corefile-invalid")
		})
	})
}
