package nodes

import (
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
)

const missingImage = "lab.invalid/missing:1"

const denyAll = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec: {podSelector: {}, policyTypes: [Ingress]}
`

func TestCannotTest(t *testing.T) {
	// The lab's network plugin enforces no policy, so these rules do what deny-all would.
	for _, node := range cluster.Nodes {
		addRule(t, node, "type filter hook forward priority filter", "tcp dport 2380 drop")
	}
	must(t, cluster.Apply(t.Context(), denyAll, "--namespace="+newNamespace(t, "closed")))
	kubectl(t, "create", "quota", "one-pod", "--hard=pods=1", "--namespace="+newNamespace(t, "small"))
	kubectl(t, "wait", "quota/one-pod", "--namespace=small", "--for=jsonpath={.status.used.pods}=0", "--timeout=2m")

	var cases sync.WaitGroup // t.Parallel would run only as many as there are cores
	for name, tc := range map[string]struct{ args, cause string }{
		"no image":           {"--etcd-image " + missingImage, "cannot get the image " + missingImage},
		"image without etcd": {"-n default --etcd-image " + lab.BusyboxImage, `"etcd": executable file not found`},
		"no namespace":       {"-n nowhere", `namespaces "nowhere" not found`},
		"quota":              {"-n small", "exceeded quota: one-pod"},
		"network policy":     {"-n closed", "A network policy may be in the way: namespace closed has deny-all"},
		"wrong domain":       {"--cluster-domain example.org", "name it with --cluster-domain"},
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				podptr(t, append([]string{"test"}, strings.Fields(tc.args)...)...).want(t, 2, tc.cause).wantNothingLeft(t)
			})
		})
	}
	cases.Wait()

	t.Run("no permission", func(t *testing.T) {
		podptr(t, "test", "--kubeconfig", lab.LimitedKubeconfig).want(t, 2, "you lack permission", "namespaces")
		podptr(t, "test", "--kubeconfig", lab.LimitedKubeconfig, "-n", "default").want(t, 2, "you lack permission", "secrets in default")
	})
}

func TestCleanUp(t *testing.T) {
	// With -o json, progress goes to standard error, where interrupt reads it.
	const midway = "Joining new members"
	send := func(signal os.Signal) func(outcome) os.Signal { return func(outcome) os.Signal { return signal } }
	// This run looks for leftovers as any does, and then ends at once.
	sweep := func(t *testing.T) outcome { return podptr(t, "test", "-n", "nowhere") }

	shared := newNamespace(t, "shared")
	kubectl(t, "create", "service", "clusterip", "etcd", "--clusterip=None", "--namespace="+shared)
	kubectl(t, "create", "secret", "generic", "etcd-peer", "--namespace="+shared)
	contents := func() string {
		return kubectl(t, "get", "pods,services,secrets,leases,configmaps", "--namespace="+shared,
			"--output=custom-columns=:kind,:metadata.name,:metadata.resourceVersion")
	}
	before := contents()

	t.Run("Ctrl-C", func(t *testing.T) {
		interrupt(t, midway, send(os.Interrupt), "test", "-ojson").want(t, 2, "interrupt").wantNothingLeft(t)
	})
	t.Run("kill", func(t *testing.T) {
		first := interrupt(t, midway, send(os.Kill), "test", "-ojson").wantSomethingLeft(t)
		second := interrupt(t, midway, send(os.Kill), "test", "-ojson", "-n", shared).wantSomethingLeft(t)
		first.wantNothingLeft(t)
		sweep(t).want(t, 2, "which a killed run left")
		second.wantNothingLeft(t)
	})
	t.Run("a run that is alive is left alone", func(t *testing.T) {
		kubectl(t, "cordon", "node1", "node2", "node3") // so that it waits for its seed
		t.Cleanup(func() { kubectl(t, "uncordon", "node1", "node2", "node3") })
		interrupt(t, "Starting etcd", func(alive outcome) os.Signal {
			sweep(t).want(t, 2, "of another run")
			alive.wantSomethingLeft(t)
			return syscall.SIGTERM
		}, "test", "-ojson", "-n", shared).want(t, 2, "terminated").wantNothingLeft(t)

		podptr(t, "test", "-n", shared, "--timeout=2s").want(t, 2, "timed out after 2s")
	})
	if after := contents(); after != before {
		t.Errorf("the namespace was:\n%s\nand is now:\n%s", before, after)
	}
}
