package join

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// In these tests a member joins although DNS never learns its address from the kubelet.

// shortWait has holds run out soon. How long they last is not the question here.
const shortWait = "wait 500ms"

func TestAssume(t *testing.T) {
	t.Parallel()
	for name, via := range map[string]path{"direct": direct, "node cache": nodeCache} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t, shortWait, "assume "+rig.Namespace(t)+"/"+lab.EtcdService)).behind(t, via)
			d.MustJoinUnreported(d.startEtcd(t, lab.EtcdOptions{}))
			rig.AwaitCount(t, probe.Waits("assumed"), 1, d.replicas...)
		})
	}
}

func TestAnnounced(t *testing.T) {
	t.Parallel()
	for name, via := range map[string]path{"direct": direct, "node cache": nodeCache, "zone": forwardedZone} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab.Announce(t, rig.Namespace(t))
			d := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t, shortWait)).behind(t, via)
			d.MustJoinUnreported(d.startEtcd(t, lab.EtcdOptions{}))
			rig.AwaitCount(t, probe.Waits("announced"), 1, d.replicas...)
		})
	}
}

// This is the control for the others.
func TestNeitherAssumedNorAnnounced(t *testing.T) {
	t.Parallel()
	d := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t, shortWait))
	d.MustBeRefused(d.startEtcd(t, lab.EtcdOptions{}))
}
