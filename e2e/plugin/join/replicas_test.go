package join

import (
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/scenario"
)

// clusterDNS is two replicas behind one address, for the members of one test.
type clusterDNS struct {
	addr     string
	replicas []*lab.CoreDNS
	limit    time.Duration // how late a member's address may be
}

func startClusterDNS(t *testing.T, corefile lab.Corefile) clusterDNS {
	replicas := []*lab.CoreDNS{rig.DNS(t, cluster, "a", corefile), rig.DNS(t, cluster, "b", corefile)}
	return clusterDNS{rig.Balance(t, replicas...), replicas, 9 * time.Second}
}

// A path is the way from the pods to cluster DNS.
type path struct{ forwarder *rig.Forwarder }

var (
	direct        = path{}
	nodeCache     = path{&rig.Forwarder{Source: lab.NodeIPv4}}
	forwardedZone = path{&rig.Forwarder{Source: rig.ClusterDNSPod, ClusterDNS: true}}
)

// behind returns d as pods reach it by a path.
func (d clusterDNS) behind(t *testing.T, via path) clusterDNS {
	if via != direct {
		d.addr, d.limit = via.forwarder.Start(t, d.addr), 1800*time.Millisecond
	}
	return d
}

// allJoin is scenario.AllJoin through d. It also demands that the kubelet was late at least once.
func (d clusterDNS) allJoin(t *testing.T, options lab.EtcdOptions, n int) {
	scenario.AllJoin(t, cluster, withNameserver(options, d.addr), n)
	d.demandHolds(t)
}

func (d clusterDNS) demandHolds(t *testing.T) {
	if rig.Metric(t, probe.Held, d.replicas...) == 0 {
		t.Error("no query was held, so this run does not show what podptr does when the kubelet is late")
	}
}

// someExit is scenario.SomeExit through d.
func (d clusterDNS) someExit(t *testing.T, options lab.EtcdOptions, n int) {
	scenario.SomeExit(t, cluster, withNameserver(options, d.addr), n)
}
