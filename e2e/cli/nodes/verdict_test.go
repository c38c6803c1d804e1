package nodes

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// noHooks takes away the hooks of new pods in the namespace confined, as a cluster's own policy might.
const noHooks = `apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: no-hooks}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: confined}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions: [{name: has-a-hook, expression: 'has(object.spec.containers[0].lifecycle)'}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "remove", path: "/spec/containers/0/lifecycle"}]'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: no-hooks}
spec: {policyName: no-hooks}
`

// testConfinedUser has only Kubernetes' own edit role, in one namespace, and so cannot read the Corefile.
func testConfinedUser(t *testing.T) {
	const namespace = "confined"
	rig.Check(t, cluster.CreateNamespace(t.Context(), namespace))
	user.Kubectl(t, "create", "rolebinding", "edit", "--clusterrole=edit", "--user="+lab.LimitedUser, "--namespace="+namespace)
	rig.Check(t, cluster.Apply(t.Context(), noHooks))
	rig.Check(t, lab.Await(t.Context(), "the admission policy", 2*time.Minute, func(ctx context.Context) error {
		pod, err := cluster.Kubectl(ctx, "run", "probe", "--image="+lab.BusyboxImage, "--namespace="+namespace, "--dry-run=server", "--output=yaml",
			`--overrides={"spec": {"containers": [{"name": "probe", "image": "none", "lifecycle": {"postStart": {"exec": {"command": ["true"]}}}}]}}`)
		if err == nil && strings.Contains(pod, "postStart") {
			return errors.New("it is not in force")
		}
		return err
	}))
	user.Kubectl(t, "cordon", "node1", "node2")
	t.Cleanup(func() { user.Kubectl(t, "uncordon", "node1", "node2") })

	r := user.Decode[user.TestReport](wantNothingLeft(t, user.Podptr(t, "test", "-ojson", "-n", namespace, "--kubeconfig", lab.LimitedKubeconfig).Want(0, "from the seed's node")))
	if len(r.Joins) != 1 || r.Joins[0].Node != "node3" || r.SeedNode != "node3" {
		t.Fatal("want one join, on the seed's node3")
	}
	// The policy removes the hook that would hold an address back.
	if r.Joins[0].PatienceLeftSeconds != nil || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "could not measure the limit") {
		t.Error("want no margin, and a warning that says why")
	}
}

// testOtherReleases tries the oldest etcd that the command takes, and the newest.
func testOtherReleases(t *testing.T) {
	for _, version := range []lab.EtcdVersion{lab.Etcd34, lab.Etcd37} {
		image, err := cluster.EtcdImage(t.Context(), version)
		rig.Check(t, err)
		r := user.Decode[user.TestReport](user.Podptr(t, "test", "-ojson", "-n", "default", "--nodes=1", "--etcd-image", image).Want(0))
		if len(r.Joins) != 1 || len(r.Warnings) > 0 {
			t.Errorf("etcd %s: want one join and no warning", version)
		}
	}
}

// testSourceNAT has one node masquerade its pods' connections to other nodes' etcd.
func testSourceNAT(t *testing.T) {
	// These taints put the seed on node1, and still let members onto the others.
	user.Kubectl(t, "taint", "nodes", "node2", "node3", "example.org/later:PreferNoSchedule")
	t.Cleanup(func() { user.Kubectl(t, "taint", "nodes", "node2", "node3", "example.org/later-") })

	for name, tc := range map[string]struct {
		node    *lab.Node
		refused []string
	}{
		"on a member's node": {node: cluster.Nodes[1], refused: []string{"node2"}},
		"on the seed's node": {node: cluster.Nodes[0], refused: []string{"node2", "node3"}},
	} {
		t.Run(name, func(t *testing.T) {
			addRule(t, tc.node, "type nat hook postrouting priority srcnat", "ip saddr "+tc.node.PodCIDRs[0]+" tcp dport 2380 masquerade")
			r := user.Decode[user.TestReport](user.Podptr(t, "test", "-ojson", "-n", "default").Want(1))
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
			if len(tc.refused) == 1 && (r.PatienceSeconds == nil || *r.PatienceSeconds < 1) {
				t.Error("the limit was not measured from the node without source NAT")
			}
			if len(r.Findings) != 1 || r.Findings[0].Code != "source-rewritten" ||
				!strings.Contains(r.Findings[0].Message, "source NAT") || !strings.Contains(r.Findings[0].Message, tc.node.Name) {
				t.Errorf("want one finding, of source NAT on %s", tc.node.Name)
			}
		})
	}
}
