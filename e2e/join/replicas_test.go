package join

import (
	"testing"

	"github.com/podptr/podptr/e2e/join/internal/scenario"
	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/rig"
)

// clusterDNS is two replicas behind one address, for the members of one test.
type clusterDNS struct {
	addr     string
	replicas []*lab.CoreDNS
}

func startClusterDNS(t *testing.T, corefile lab.Corefile) clusterDNS {
	replicas := []*lab.CoreDNS{rig.DNS(t, cluster, "a", corefile), rig.DNS(t, cluster, "b", corefile)}
	return clusterDNS{rig.Balance(t, replicas...), replicas}
}

// behindNodeCache returns d as the pods of a node with NodeLocal DNSCache reach it.
func (d clusterDNS) behindNodeCache(t *testing.T) clusterDNS {
	d.addr = rig.Forwarder{Source: cluster.NodeIP()}.Start(t, d.addr)
	return d
}

// allJoin is scenario.AllJoin through d. It also demands that the kubelet was late at least once.
func (d clusterDNS) allJoin(t *testing.T, options lab.EtcdOptions, n int) {
	options.Nameserver = d.addr
	scenario.AllJoin(t, cluster, options, n)
	if rig.Metric(t, probe.Held, d.replicas...) == 0 {
		t.Error("no query was held, so this run does not show what podptr does when the kubelet is late")
	}
}

// someExit is scenario.SomeExit through d.
func (d clusterDNS) someExit(t *testing.T, options lab.EtcdOptions, n int) {
	options.Nameserver = d.addr
	scenario.SomeExit(t, cluster, options, n)
}
