package joins

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
)

type countCase struct {
	name      string
	members   int
	version   lab.EtcdVersion
	forwarder *rig.Forwarder
	hook      string // the seconds that a new member's postStart hook sleeps
}

// BenchmarkCounts lets new members race the kubelet, with podptr and without.
func BenchmarkCounts(b *testing.B) {
	cases := []countCase{
		{name: "plain", members: 20},
		{name: "node cache", members: 5, forwarder: nodeCache},
		{name: "zone", members: 5, forwarder: forwardedZone},
		{name: "hook of 6s", members: 2, hook: "6"},
		{name: "hook of 0.5s, node cache", members: 3, hook: "0.5", forwarder: nodeCache},
		{name: "hook of 0.5s, zone", members: 3, hook: "0.5", forwarder: forwardedZone},
	}
	for _, version := range older {
		cases = append(cases, countCase{name: "etcd " + string(version), members: 3, version: version})
	}
	for _, c := range cases {
		for _, stanza := range stanzas {
			b.Run(c.name+"/"+stanza.name, func(b *testing.B) { c.count(b, stanza.text) })
		}
	}
}

func (c countCase) count(b *testing.B, stanza string) {
	d := rig.DNS(b, cluster, "dns", lab.Corefile{Podptr: stanza})
	options := lab.EtcdOptions{Version: c.version, Nameserver: nameserver(b, d, c.forwarder)}
	var edits []func(*corev1.PodSpec)
	if c.hook != "" {
		edits = append(edits, rig.WithHook("sleep", c.hook))
	}
	var joins tally
	etcd := rig.StartEtcd(b, cluster, options)
	for i := range c.members {
		if i > 0 && c.version == lab.Etcd32 { // there a failed join costs the quorum
			etcd.Remove()
			etcd = rig.StartEtcd(b, cluster, options)
		}
		joins.join(b, etcd, edits...)
	}
	joins.report(b)
}

// BenchmarkPeerOnAVM adds a peer that has no PTR while a member is stuck. podptr then takes 9 of the peer's 10 seconds.
func BenchmarkPeerOnAVM(b *testing.B) {
	for _, stanza := range stanzas {
		b.Run(stanza.name, func(b *testing.B) {
			d := rig.DNS(b, cluster, "dns", lab.Corefile{Podptr: stanza.text})
			options := rig.OnAVMWithExactNames(b, cluster, "stuck")
			options.Nameserver = d.Addr
			etcd := rig.StartEtcd(b, cluster, options)
			rig.Check(b, synth.Create(b.Context(), cluster.Client, synth.Member(etcd.Namespace, lab.EtcdService, "stuck")))
			if stanza.text != "" {
				rig.AwaitMetric(b, probe.Starting, 1, d)
			}
			var joins tally
			joins.join(b, etcd)
			joins.report(b)
		})
	}
}
