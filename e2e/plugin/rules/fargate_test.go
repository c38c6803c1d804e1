package rules

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// On EKS Fargate each pod is a node, with the pod's address. A pod that is starting shows only its hostIP.
func TestFargate(t *testing.T) {
	t.Parallel()
	n := newTenant(t, synth.Headless("", "etcd", synth.EtcdPort))
	seedAddr, joinerAddr := n.unused(1), n.unused(2)
	seed, joiner := synth.Member(n.namespace, "etcd", "seed", seedAddr), synth.Member(n.namespace, "etcd", "joiner")
	seed.Spec.NodeName, joiner.Spec.NodeName = "fargate-"+rig.MadeUpName(seedAddr)+"lab", "fargate-"+rig.MadeUpName(joinerAddr)+"lab"
	n.create(fixture.With(seed, fixture.OnNode(seedAddr)), fixture.With(joiner, fixture.OnNode(joinerAddr)))
	upstream := &rig.Upstream{MakesUpNames: true}
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)})
	host := rig.NewHost(t, seedAddr, d.Addr)

	// glibc reads only the first name, and so is not content with the upstream's.
	result := make(chan error, 1)
	go func() { result <- host.Expect(t.Context(), lab.Glibc, joinerAddr, n.name("joiner", "etcd")) }()
	select {
	case err := <-result:
		t.Fatalf("the lookup ended before the address was reported: %v", err)
	case <-upstream.Asked(joinerAddr):
	}
	n.updateStatus(fixture.WithAddrs(joiner, joinerAddr))
	rig.Check(t, <-result, host.Expect(t.Context(), lab.Glibc, seedAddr, n.name("seed", "etcd")))
}
