package join

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
)

// The members in these tests join without podptr, and so must join with it.

func TestPeerOnAVMWhileAMemberIsStuck(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		via             path
		podptr, udpOnly bool
	}{
		"direct":         {via: direct, podptr: true},
		"direct udp":     {via: direct, podptr: true, udpOnly: true},
		"node cache udp": {via: nodeCache, podptr: true, udpOnly: true},
		"stock udp":      {via: direct, udpOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stanza string
			if tc.podptr {
				stanza = rig.Stanza(t)
			}
			d := startClusterDNS(t, &rig.Upstream{EveryPTR: "vm.example.net."}, stanza).behind(t, tc.via)
			if tc.udpOnly {
				rig.DropTCP(t, d.addr)
			}
			etcd := d.startEtcd(t, rig.OnAVM(t))
			d.addStuckMembers(t, etcd, tc.podptr, "stuck")
			etcd.MustJoin()
			if tc.podptr {
				rig.AwaitCount(t, probe.Held, 1, d.replicas...)
			}
		})
	}
}

// The wildcard for the members' URLs is too short to match a PTR, so only the name that a second Service gives
// them passes. An init container waits for that name.
func TestCertificateForAnotherService(t *testing.T) {
	t.Parallel()
	for name, stanza := range map[string]string{"podptr": "podptr", "stock": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, namespace := t.Context(), rig.Namespace(t)
			other := synth.Headless(namespace, "other", 2379)
			other.Spec.Selector = map[string]string{"app": lab.EtcdService}
			rig.Check(t, cluster.CreateNamespace(ctx, namespace), synth.CreateService(ctx, cluster.Client, other))
			rig.StartEtcd(t, cluster, lab.EtcdOptions{
				Nameserver: rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: stanza}).Addr,
				Domain:     "etcd." + namespace + ".svc",
				SANs:       []string{"*.etcd." + namespace + ".svc", "*.other." + namespace + ".svc.cluster.local"},
				EditPod:    rig.AwaitOwnAddress("other." + namespace + ".svc.cluster.local."),
			}).MustJoin()
		})
	}
}
