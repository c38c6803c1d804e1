package install

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

func TestTroubleAndItsRemedy(t *testing.T) {
	fromRelease(t, "e4b64cc")

	step(t, "stock is back", func(t *testing.T) {
		user.Kubectl(t, inSystem, "scale", "deployment/coredns", "--replicas=1")
		user.WantProblem(t, "stock-running", "kubectl podptr install")
		succeeds(t, "install")
		wantServing(t, 2, earlierImage)
	})
	step(t, "an option that only the trial pod refuses", func(t *testing.T) {
		failsWithoutTrace(t, "no such file", "configure", "--set", "kubeconfig /missing")
	})
	step(t, "a bad edit, and then a drain", func(t *testing.T) {
		setCorefile(t, "coredns-podptr", strings.Replace(corefile(t, "coredns-podptr"), "podptr", "podptr {\n        wait 10s\n    }", 1))
		user.WantProblem(t, "corefile-invalid", `"wait 10s": too long`)

		user.Kubectl(t, inSystem, "delete", "--wait=false", strings.Fields(user.Kubectl(t, inSystem, "get", "pods", "--selector=k8s-app=kube-dns", "--output=name"))[0])
		rig.Check(t, lab.Await(t.Context(), "the replacement to crash", time.Minute, func(context.Context) error {
			if user.Kubectl(t, inSystem, "get", "pods", "--output=jsonpath={..lastState.terminated.exitCode}") == "" {
				return errors.New("no pod has")
			}
			return nil
		}))
		user.WantProblem(t, "pod-crashes", "logs --previous")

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

	lab.WithLookups(t, func() {
		user.WithReload(t, probe.ReloadFailed, func() {
			setCorefile(t, "coredns-podptr", strings.Replace(good, "max_concurrent 1000", "max_concurrent many", 1))
		})
		user.WantProblem(t, "corefile-invalid", "the last reload failed: ", "plugin/forward")

		user.WithReload(t, probe.ReloadComplete, func() { setCorefile(t, "coredns-podptr", good) })
		if status := user.Podptr(t, "status", "--output=json").Stdout; strings.Count(status, `"synced"`) != 2 || strings.Contains(status, "corefile-invalid") {
			t.Error("want two synced replicas, and no fault in the Corefile")
		}
	})
}
