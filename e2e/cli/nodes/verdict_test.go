package nodes

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// slowStart has the kubelet report the address of a new member in the namespace slow 2 s late.
const slowStart = `apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: slow-start}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: slow}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions: [{name: not-the-seed, expression: '!object.metadata.name.endsWith("seed")'}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/spec/containers/0/lifecycle", value: {"postStart": {"sleep": {"seconds": 2}}}}]'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: slow-start}
spec: {policyName: slow-start}
`

// testConfinedUser has only Kubernetes' own edit role, in one namespace, and so cannot read the Corefile.
func testConfinedUser(t *testing.T) {
	const namespace = "slow"
	must(t, cluster.CreateNamespace(t.Context(), namespace))
	kubectl(t, "create", "rolebinding", "edit", "--clusterrole=edit", "--user="+lab.LimitedUser, "--namespace="+namespace)
	must(t, cluster.Apply(t.Context(), slowStart))
	must(t, lab.Await(t.Context(), "the admission policy", 2*time.Minute, func(ctx context.Context) error {
		pod, err := cluster.Kubectl(ctx, "run", "probe", "--image="+lab.BusyboxImage, "--namespace="+namespace, "--dry-run=server", "--output=yaml")
		if err == nil && !strings.Contains(pod, "postStart") {
			return errors.New("it is not in force")
		}
		return err
	}))
	kubectl(t, "cordon", "node1", "node2")
	t.Cleanup(func() { kubectl(t, "uncordon", "node1", "node2") })

	r := podptr(t, "test", "-ojson", "-n", namespace, "--kubeconfig", lab.LimitedKubeconfig).want(t, 0, "from the seed's node").wantNothingLeft(t).report(t)
	if len(r.Joins) != 1 || r.Joins[0].Node != "node3" || r.SeedNode != "node3" {
		t.Fatal("want one join, on the seed's node3")
	}
	// The kubelet's event of the start can itself be late on a busy machine.
	if delay := r.Joins[0].AddressDelaySeconds; delay == nil || *delay < 1.5 {
		t.Error("want a delay of 2 s or more")
	}
	// The policy also replaces the hook that would hold an address back.
	if r.Joins[0].PatienceLeftSeconds != nil || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "could not measure the limit") {
		t.Error("want no margin, and a warning that says why")
	}
}

// testOtherReleases tries the oldest etcd that the command takes, and the newest.
func testOtherReleases(t *testing.T) {
	for _, version := range []lab.EtcdVersion{lab.Etcd34, lab.Etcd37} {
		image, err := cluster.EtcdImage(t.Context(), version)
		must(t, err)
		r := podptr(t, "test", "-ojson", "-n", "default", "--nodes=1", "--etcd-image", image).want(t, 0).report(t)
		if len(r.Joins) != 1 || len(r.Warnings) > 0 {
			t.Errorf("etcd %s: want one join and no warning", version)
		}
	}
}

// testSourceNAT has one node masquerade its pods' connections to other nodes' etcd.
func testSourceNAT(t *testing.T) {
	// These taints put the seed on node1, and still let members onto the others.
	kubectl(t, "taint", "nodes", "node2", "node3", "example.org/later:PreferNoSchedule")
	t.Cleanup(func() { kubectl(t, "taint", "nodes", "node2", "node3", "example.org/later-") })

	for name, tc := range map[string]struct {
		node    *lab.Node
		refused []string
	}{
		"on a member's node": {node: cluster.Nodes[1], refused: []string{"node2"}},
		"on the seed's node": {node: cluster.Nodes[0], refused: []string{"node2", "node3"}},
	} {
		t.Run(name, func(t *testing.T) {
			addRule(t, tc.node, "type nat hook postrouting priority srcnat", "ip saddr "+tc.node.PodCIDRs[0]+" tcp dport 2380 masquerade")
			r := podptr(t, "test", "-ojson", "-n", "default").want(t, 1).report(t)
			var refused []string
			for _, join := range r.Joins {
				if join.Result == "refused" && strings.Contains(join.Refusal, tc.node.IPs[0]) {
					refused = append(refused, join.Node)
				}
			}
			slices.Sort(refused)
			if len(r.Joins) != 2 || !slices.Equal(refused, tc.refused) {
				t.Errorf("%s was refused in the joins from %q, want %q of two joins", tc.node.IPs[0], refused, tc.refused)
			}
			if len(r.Findings) != 1 || r.Findings[0].Code != "source-rewritten" ||
				!strings.Contains(r.Findings[0].Message, "source NAT") || !strings.Contains(r.Findings[0].Message, tc.node.Name) {
				t.Errorf("want one finding, of source NAT on %s", tc.node.Name)
			}
		})
	}
}
