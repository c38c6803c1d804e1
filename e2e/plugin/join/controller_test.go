package join

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// To DNS, the EndpointSlice controller is down for as long as the proxy withholds its slices.
func TestWhileTheEndpointSliceControllerIsDown(t *testing.T) {
	withAndWithout(t, func(t *testing.T, stanza string) {
		d := startClusterDNS(t, &rig.Upstream{}, stanza)
		etcd := d.startEtcd(t, lab.EtcdOptions{})
		d.API.Withhold(t, func(r rig.Report) bool { return r.InSlice && r.Namespace == etcd.Namespace && r.Pod != lab.EtcdSeed })
		if stanza == "" {
			etcd.MustBeRefused()
		} else {
			d.MustJoin(etcd)
		}
	})
}
