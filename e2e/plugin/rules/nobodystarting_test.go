package rules

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"
)

func TestWithNobodyStartingOnlyEtcdIsHeld(t *testing.T) {
	t.Parallel()
	n := newTenant(t, synth.Headless("", "etcd", synth.EtcdPort), synth.Headless("", "app", 80))
	etcd, others := n.addr(1), []string{n.addr(2), n.addr(3), rig.NewAddress(t)}
	n.create(synth.Member(n.namespace, "etcd", "etcd", etcd), synth.Member(n.namespace, "app", "app", others[0]), fixture.Pod(n.namespace, "plain", others[1]))
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: rig.Stanza(t)})
	deniedAsUsual := func(from, addr string) {
		reply, err := probe.Client{Server: d.Addr, From: from}.Exchange(probe.PTR(addr).SetEdns0(1232, false))
		rig.Check(t, err)
		if len(reply.Answer) > 0 || len(reply.Ns) != 1 || reply.Truncated {
			t.Errorf("want a denial with its SOA for %s, got\n%s", from, reply)
		}
	}

	for i, from := range others {
		deniedAsUsual(from, n.unused(100+i))
	}
	if held := rig.Metric(t, probe.Held, d); held != 0 {
		t.Errorf("%v queries were held", held)
	}

	deniedAsUsual(etcd, n.unused(200))
	if held := rig.Metric(t, probe.Held, d); held != 1 {
		t.Errorf("etcd's query was held %v times, want once", held)
	}
	if counted := rig.Metric(t, probe.Waits("timeout"), d) + rig.Metric(t, probe.Waits("overflow"), d); counted != 0 {
		t.Errorf("%v holds count towards the alert PodptrWaitsRunningOut", counted)
	}
}
