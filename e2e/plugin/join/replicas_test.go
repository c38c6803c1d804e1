package join

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// clusterDNS is two replicas behind one address, for the members of one test.
type clusterDNS struct {
	rig.Late
	addr     string
	replicas []*lab.CoreDNS
}

// startClusterDNS gives both replicas podptr's stanza, which may be empty.
func startClusterDNS(t *testing.T, upstream *rig.Upstream, stanza string) clusterDNS {
	late := rig.NewLate(t, cluster, upstream)
	replicas := []*lab.CoreDNS{rig.DNS(t, cluster, "a", late.Corefile(stanza)), rig.DNS(t, cluster, "b", late.Corefile(stanza))}
	return clusterDNS{late, rig.Balance(t, replicas...), replicas}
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
		d.addr = via.forwarder.Start(t, d.addr)
	}
	return d
}

// startEtcd starts one whose members ask d.
func (d clusterDNS) startEtcd(t *testing.T, options lab.EtcdOptions) *rig.Etcd {
	options.Nameserver = d.addr
	return rig.StartEtcd(t, cluster, options)
}
