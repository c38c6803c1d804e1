package nodes

import (
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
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
	rig.Check(t, cluster.Apply(t.Context(), denyAll, "--namespace="+newNamespace(t, "closed")))
	user.Kubectl(t, "create", "quota", "one-pod", "--hard=pods=1", "--namespace="+newNamespace(t, "small"))
	user.Kubectl(t, "wait", "quota/one-pod", "--namespace=small", "--for=jsonpath={.status.used.pods}=0", "--timeout=2m")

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
				wantNothingLeft(t, user.Podptr(t, append([]string{"test"}, strings.Fields(tc.args)...)...).Want(2, tc.cause))
			})
		})
	}
	cases.Wait()

	t.Run("no permission", func(t *testing.T) {
		user.Podptr(t, "test", "--kubeconfig", lab.LimitedKubeconfig).Want(2, "you lack permission", "namespaces")
		user.Podptr(t, "test", "--kubeconfig", lab.LimitedKubeconfig, "-n", "default").Want(2, "you lack permission", "secrets in default")
	})
}

func TestCleanUp(t *testing.T) {
	// signalMidway sends a signal to a run whose seed is up.
	signalMidway := func(t *testing.T, signal os.Signal, args ...string) user.Outcome {
		return user.Command{
			Args:  user.PodptrArgs(append([]string{"test"}, args...)...),
			After: "Joining new members",
			Do:    func(p *os.Process, _ string) { rig.Check(t, p.Signal(signal)) },
		}.Run(t)
	}
	// This run looks for leftovers as any does, and then ends at once.
	sweep := func(t *testing.T) user.Outcome { return user.Podptr(t, "test", "-n", "nowhere") }

	shared := newNamespace(t, "shared")
	user.Kubectl(t, "create", "service", "clusterip", "etcd", "--clusterip=None", "--namespace="+shared)
	user.Kubectl(t, "create", "secret", "generic", "etcd-peer", "--namespace="+shared)
	contents := func() string {
		return user.Kubectl(t, "get", "pods,services,secrets,leases,configmaps", "--namespace="+shared,
			"--output=custom-columns=:kind,:metadata.name,:metadata.resourceVersion")
	}
	before := contents()

	t.Run("Ctrl-C", func(t *testing.T) {
		wantNothingLeft(t, signalMidway(t, os.Interrupt).Want(2, "interrupt"))
	})
	t.Run("kill", func(t *testing.T) {
		first := signalMidway(t, os.Kill)
		wantSomethingLeft(t, first.Output)
		second := signalMidway(t, os.Kill, "-n", shared)
		wantSomethingLeft(t, second.Output)
		wantNothingLeft(t, first)
		sweep(t).Want(2, "which a killed run left")
		wantNothingLeft(t, second)
	})
	t.Run("a run that is alive is left alone", func(t *testing.T) {
		user.Kubectl(t, "cordon", "node1", "node2", "node3") // so that it waits for its seed
		t.Cleanup(func() { user.Kubectl(t, "uncordon", "node1", "node2", "node3") })
		alive := user.Command{Args: user.PodptrArgs("test", "-n", shared), After: "Starting etcd", Do: func(p *os.Process, output string) {
			sweep(t).Want(2, "of another run")
			wantSomethingLeft(t, output)
			rig.Check(t, p.Signal(syscall.SIGTERM))
		}}
		wantNothingLeft(t, alive.Run(t).Want(2, "terminated"))

		user.Podptr(t, "test", "-n", shared, "--timeout=2s").Want(2, "timed out after 2s")
	})
	if after := contents(); after != before {
		t.Errorf("the namespace was:\n%s\nand is now:\n%s", before, after)
	}
}
