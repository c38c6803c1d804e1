package standalone

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
)

var lackingRight = regexp.MustCompile(`(?m)^  (.+) ([a-z/]+)\.?(\S*) in (all namespaces|\S+)$`)

// grantWhatItLists gives the limited user just the rights that a command says they lack. It returns the command as theirs.
func grantWhatItLists(t *testing.T, name, command string) string {
	t.Helper()
	command += " --kubeconfig " + lab.LimitedKubeconfig
	for i, right := range lackingRight.FindAllStringSubmatch(user.Fail(t, command, "you lack permission"), -1) {
		role, binding := fmt.Sprint("limited-", name, "-", i), []string{"clusterrolebinding"}
		if right[4] != "all namespaces" {
			binding = []string{"rolebinding", "--namespace=" + right[4]}
		}
		rig.Check(t, cluster.Apply(t.Context(), fmt.Sprintf("---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [{verbs: [%s], resources: [%s], apiGroups: [%q]}]}",
			role, right[1], right[2], right[3])))
		user.Kubectl(t, append(append([]string{"create"}, binding...), role, "--clusterrole="+role, "--user="+lab.LimitedUser)...)
	}
	return command
}

func TestTwoFirstInstallsWithJustTheListedRights(t *testing.T) {
	aks.run(t)
	rig.Check(t, cluster.CreateNamespace(t.Context(), "podptr")) // for the user's roles
	command := grantWhatItLists(t, "install", install)
	var both sync.WaitGroup
	var winners atomic.Int32
	for range 2 {
		both.Go(func() {
			if user.Shell(t, command).Code == 0 {
				winners.Add(1)
			}
		})
	}
	if both.Wait(); winners.Load() != 1 {
		t.Fatalf("%d of them succeeded", winners.Load())
	}
	if status := user.Decode[user.Status](user.Podptr(t, "status", "--output=json").Want(1)); len(status.Problems) != 1 || status.Remedy("no-route") == "" {
		t.Errorf("want no problem but the step that remains, got %+v", status.Problems)
	}
	user.Run(t, grantWhatItLists(t, "uninstall", "kubectl podptr uninstall"))
	user.WantProblem(t, "not-installed")
}

// As under kubespray, the nodes' resolver is cluster DNS.
func TestForwardingLoop(t *testing.T) {
	aks.run(t)
	setNodesResolver := func(addr string) {
		rig.Check(t, os.WriteFile("/etc/resolv.conf", []byte("nameserver "+addr+"\n"), 0o600))
	} // the lab's own
	setNodesResolver(lab.KubeDNSIP)
	defer setNodesResolver(lab.UpstreamIP)

	user.Follow(t, user.Fail(t, install+" --route forward", "in a loop", "Use the direct route"), remedy.DeleteNamespace)

	// An earlier release did not look for a loop unless it was asked for the forwarded route.
	applyRelease(t, "installed-1873b8d.yaml")
	out := user.Run(t, install)
	if strings.Contains(out, "--route forward") {
		t.Error("it offers the forwarded route")
	}
	wantTheUsersAnswers(t, steptest.Take(t, out, remedy.NameInDNSConfig, "NAMESPACE", "default"))

	forwardPodZone(t)
	user.WantProblem(t, "loop")
	editKey(t, "podptr", "podptr", "Corefile", strings.NewReplacer("/etc/resolv.conf", lab.UpstreamIP).Replace)
	user.Run(t, "kubectl podptr install --standalone")
	user.WantRoute(t, clusterdns.RouteForwarded)
}
