package rules

import (
	"fmt"
	"sync"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
)

// announcing returns a starting member of the Service "etcd" with one annotation.
func (n tenant) announcing(name, key, value string) *corev1.Pod {
	pod := synth.Member(n.namespace, "etcd", name)
	pod.Annotations = map[string]string{key: value}
	return pod
}

const calico = "cni.projectcalico.org/podIPs"

func TestEachNetworksAnnouncement(t *testing.T) {
	t.Parallel()
	n := newTenant(t, synth.Headless("", "etcd", synth.EtcdPort))
	peer := probe.Client{From: n.addr(1)}
	n.create(synth.Member(n.namespace, "etcd", "seed", peer.From))
	networks := []struct{ name, key, format string }{
		{"calico", calico, "%s/32"},
		{"ovn-kubernetes", "k8s.ovn.org/pod-networks", `{"default":{"ip_addresses":["%s/24"],"role":"primary"}}`},
		{"multus", "k8s.v1.cni.cncf.io/network-status", `[{"name":"net","ips":["%s"],"default":true}]`},
		{"kube-ovn", "ovn.kubernetes.io/ip_address", "%s"},
		{"aws", "vpc.amazonaws.com/pod-ips", "%s"},
	}
	for i, network := range networks {
		pod := n.announcing(network.name, network.key, fmt.Sprintf(network.format, n.unused(100+i)))
		pod.Annotations["ovn.kubernetes.io/allocated"] = "true"
		n.create(pod)
	}
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: rig.Stanza(t)})
	peer.Server = d.Addr

	for i, network := range networks {
		rig.Check(t, peer.Expect(probe.PTR(n.unused(100+i)), n.name(network.name, "etcd")))
	}
	if announced, held := rig.Metric(t, probe.Waits("announced"), d), rig.Metric(t, probe.Held, d); int(announced) != len(networks) || held != 0 {
		t.Errorf("%v answers count as announced and %v queries were held, want %d and none", announced, held, len(networks))
	}
}

// Whoever may create a pod may write its annotations.
func TestFalseAnnouncements(t *testing.T) {
	t.Parallel()
	victim := newTenant(t, synth.Headless("", "etcd", synth.EtcdPort))
	liar := tenantNamed(t, "liar", synth.Headless("", "etcd", synth.EtcdPort))
	peer, liarsPeer, neighbour, forwarder := victim.addr(1), liar.addr(1), liar.addr(2), rig.NewAddress(t)
	podAddr, joinerAddr, unusedAddr, vmAddr := victim.unused(10), victim.unused(11), victim.unused(12), victim.unused(13)
	const farAddr = "192.168.7.1"
	victim.create(synth.Member(victim.namespace, "etcd", "seed", peer), fixture.Pod(victim.namespace, "plain", podAddr),
		victim.announcing("joiner", calico, joinerAddr+"/32"))
	liar.create(synth.Member(liar.namespace, "etcd", "seed", liarsPeer), fixture.Pod(liar.namespace, "plain", neighbour))
	for name, addr := range map[string]string{"seed": peer, "pod": podAddr, "joiner": joinerAddr, "unused": unusedAddr, "vm": vmAddr, "far": farAddr} {
		liar.create(liar.announcing("as-"+name, calico, addr+"/32"))
	}
	d := rig.DNS(t, cluster, "dns", lab.Corefile{
		Podptr:   rig.Stanza(t, "namespaces "+liar.namespace, "wait 1s"),
		Upstream: (&rig.Upstream{Names: map[string]string{vmAddr: vm}}).Start(t),
	})

	var lookups sync.WaitGroup
	for name, tc := range map[string]struct{ from, about, want string }{
		"a member keeps its name":                   {liarsPeer, peer, victim.name("seed", "etcd")},
		"a pod gets none":                           {liarsPeer, podAddr, "NXDOMAIN"},
		"nor does an address far from the pods":     {liarsPeer, farAddr, "NXDOMAIN"},
		"a VM keeps its name for another etcd":      {peer, vmAddr, vm},
		"a VM keeps its name":                       {forwarder, vmAddr, vm},
		"a joiner keeps its name for its peer":      {peer, joinerAddr, victim.name("joiner", "etcd")},
		"another etcd hears no lie":                 {peer, unusedAddr, "NXDOMAIN"},
		"nor does a pod that is no member":          {neighbour, unusedAddr, "NXDOMAIN"},
		"the liar's own etcd does":                  {liarsPeer, unusedAddr, liar.name("as-unused", "etcd")},
		"and so does a forwarder, after it is held": {forwarder, unusedAddr, liar.name("as-unused", "etcd")},
	} {
		lookups.Go(func() {
			if err := (probe.Client{Server: d.Addr, From: tc.from}).Expect(probe.PTR(tc.about), tc.want); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	defer lookups.Wait()
	rig.Check(t, probe.Client{Server: d.Addr, From: liarsPeer}.Expect(probe.A(liar.name("as-unused", "etcd")), "NXDOMAIN"))
	// A forwarder cannot tell who is right, so it gets both names.
	awaitNames(t, d, joinerAddr, victim.name("joiner", "etcd"), liar.name("as-joiner", "etcd"))
}
