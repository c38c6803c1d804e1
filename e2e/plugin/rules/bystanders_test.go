package rules

import (
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestUnusedAddressesBehindANodeCache(t *testing.T) {
	t.Parallel()
	const queries = 30
	for name, tc := range map[string]struct {
		port int32
		node string // of the member that has no address
		held bool
	}{
		"unscheduled etcd member": {synth.EtcdPort, "", false},
		"stuck member":            {80, synth.NodeName, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, node := newTenant(t, synth.Headless("", "app", tc.port)), rig.NewAddress(t)
			n.create(fixture.With(synth.Member(n.namespace, "app", "running", n.addr(1)), fixture.OnNode(node)))
			pending := synth.Member(n.namespace, "app", "pending")
			pending.UID, pending.Spec.NodeName = "", tc.node
			_, err := cluster.Client.CoreV1().Pods(n.namespace).Create(t.Context(), pending, metav1.CreateOptions{})
			rig.Check(t, err)

			d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: rig.Stanza(t, shortWait)})
			client := probe.Client{Server: rig.Forwarder{Source: node}.Start(t, d.Addr)}
			var group errgroup.Group
			for i := range queries {
				query := probe.PTR(n.addr(100 + i))
				group.Go(func() error { return client.Expect(query, "NXDOMAIN") })
			}
			rig.Check(t, group.Wait())
			switch held := rig.Metric(t, probe.Held, d); {
			case tc.held && held < queries:
				t.Errorf("only %v of %d queries were held", held, queries)
			case !tc.held && held > 0:
				t.Errorf("%v queries were held", held)
			}
		})
	}
}
