package nodes

import (
	"cmp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// testDrain drains the node of one of two DNS replicas. Members keep joining on the other two nodes,
// from before its eviction until its replacement is ready.
func testDrain(t *testing.T) {
	replicas := awaitDNSPods(t, 2, "coredns-podptr")
	drained := replicas[0].Spec.NodeName
	t.Cleanup(func() { user.Kubectl(t, "uncordon", drained) })
	if replicas[1].Spec.NodeName == drained { // no DNS survives the loss of all its replicas
		user.Kubectl(t, "cordon", drained)
		user.Kubectl(t, "delete", "pod", replicas[1].Name, "--namespace=kube-system")
		awaitDNSPods(t, 2, "coredns-podptr")
	}
	others := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n *lab.Node) bool { return n.Name == drained })

	etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "drain", Version: lab.Etcd36, EditPod: func(pod *corev1.PodSpec) {
		pod.NodeName = others[1].Name
		if pod.Hostname == lab.EtcdSeed {
			pod.NodeName = others[0].Name
		}
	}})

	lab.WithLookups(t, func() {
		etcd.MustJoin()
		done := make(chan error, 1)
		go func() {
			_, err := cluster.Kubectl(t.Context(), "drain", drained, "--timeout=2m")
			done <- cmp.Or(err, cluster.AwaitRollout(t.Context(), "kube-system", "deployment/coredns-podptr"))
		}()
		for len(done) == 0 {
			etcd.MustJoin()
		}
		rig.Check(t, <-done)
		etcd.MustJoin()
	})
	for _, replica := range awaitDNSPods(t, 2, "coredns-podptr") {
		if replica.Spec.NodeName == drained {
			t.Errorf("%s is still on %s", replica.Name, drained)
		}
	}
}
