package standalone

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// forwardPodZone sets podptr's key in coredns-custom, as the printed step would.
func forwardPodZone(t *testing.T) {
	zone := "10.244.0.0/16:53 {\n    errors\n    forward . " + standaloneAddress(t) + "\n}\n"
	withReload(t, func() {
		editKey(t, "kube-system", "coredns-custom", "podptr.server", func(string) string { return zone })
	})
}

// The release was installed with the option "ttl 4". Its Corefile falls back to the node's resolvers.
func TestUpgradeAndSwitchBetweenTheKinds(t *testing.T) {
	aks.run(t)
	applyRelease(t, "installed-1873b8d.yaml")
	address := standaloneAddress(t)
	forwardPodZone(t)
	awaitAnswer(t, address, "git.corp.example.", "192.0.2.8")

	// run has the kubelet hand each edit of the ConfigMap to the pods at once, so that they reload what they should not, if they can.
	run := func(t *testing.T, command, kind string) {
		lab.WithLookupsAt(t, address, func() {
			ctx, stop := context.WithCancel(t.Context())
			var refreshing sync.WaitGroup
			refreshing.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(2 * time.Second) {
					user.RefreshVolumes(t)
				}
			})
			defer refreshing.Wait()
			defer stop()
			user.Run(t, command)
		})
		user.Shell(t, "kubectl podptr status").Says("Standalone: "+kind, "Options: ttl 4", user.Image)
		if now := standaloneAddress(t); now != address {
			t.Errorf("the address was %s, and is %s", address, now)
		}
		awaitAnswer(t, address, "git.corp.example.", "192.0.2.8")
	}
	step(t, "upgrade", func(t *testing.T) {
		user.WantRoute(t, clusterdns.RouteForwarded)
		user.Run(t, "kubectl podptr status", "falls back from "+lab.KubeDNSIP)
		run(t, install, "forwarding-capable")
		if out := user.Run(t, "kubectl podptr status", "Cluster DNS forwards"); strings.Contains(out, "falls back") {
			t.Error("it still falls back")
		}
	})
	step(t, "a user who may not read cluster DNS", func(t *testing.T) {
		user.Run(t, `kubectl -n podptr create rolebinding blind --clusterrole=cluster-admin --user=blind
			kubectl create clusterrole blind --verb=get,list,delete --resource=clusterroles,clusterrolebindings,pods,`+strings.Join(clusterdns.WorkloadResources, ",")+`
			kubectl create clusterrolebinding blind --clusterrole=blind --user=blind`)
		user.Fail(t, "kubectl podptr uninstall --as=blind", "cannot tell whether cluster DNS forwards a zone to podptr", "forbidden")
	})
	step(t, "to direct-only", func(t *testing.T) {
		withReload(t, func() { user.Follow(t, user.Fail(t, install+" --route direct", "in a loop"), remedy.TakeZonesBack) })
		user.WantProblem(t, "no-route")
		run(t, install+" --route direct", "direct-only")
	})
	step(t, "and back", func(t *testing.T) { run(t, install+" --route forward", "forwarding-capable") })
	step(t, "uninstall", func(t *testing.T) { user.Run(t, "kubectl podptr uninstall", "is removed") })
}
