package rules

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatAssumeRefuses(t *testing.T) {
	t.Parallel()
	n := newTenant(t, synth.Headless("", "etcd", synth.EtcdPort))
	peerAddr, otherPodAddr, freeAddr := n.addr(1), n.addr(2), n.addr(3)
	n.create(synth.Member(n.namespace, "etcd", "seed", peerAddr), synth.Member(n.namespace, "etcd", "joiner"),
		fixture.Pod(n.namespace, "other", otherPodAddr))
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: rig.Stanza(t, "assume "+n.namespace+"/etcd", "wait 1s")})
	rig.AwaitMetric(t, probe.Starting, 1, d)
	peer, joiner := probe.Client{Server: d.Addr, From: peerAddr}, n.name("joiner", "etcd")

	reply, err := peer.Exchange(probe.PTR(freeAddr))
	rig.Check(t, err, peer.Expect(probe.PTR(freeAddr), joiner))
	if len(reply.Answer) != 1 || reply.Answer[0].Header().Ttl != 0 {
		t.Errorf("want one assumed name at TTL 0, got\n%s", reply)
	}

	for name, tc := range map[string]struct{ from, about string }{
		"an address that a pod holds":                {peerAddr, otherPodAddr},
		"a private address far from the pods":        {peerAddr, "192.168.7.1"},
		"a public address":                           {peerAddr, "192.0.2.1"},
		"a client that is no etcd peer or forwarder": {otherPodAddr, freeAddr},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Check(t, probe.Client{Server: d.Addr, From: tc.from}.Expect(probe.PTR(tc.about), "NXDOMAIN"))
		})
	}
	t.Run("an address for the name", func(t *testing.T) { rig.Check(t, peer.Expect(probe.A(joiner), "NXDOMAIN")) })
	t.Run("any address once nobody is starting", func(t *testing.T) {
		rig.Check(t, cluster.Client.CoreV1().Pods(n.namespace).Delete(t.Context(), "joiner", *metav1.NewDeleteOptions(0)))
		rig.AwaitMetric(t, probe.Starting, 0, d)
		rig.Check(t, peer.Expect(probe.PTR(freeAddr), "NXDOMAIN"), peer.Expect(probe.PTR(n.addr(4)), "NXDOMAIN"))
	})
}
