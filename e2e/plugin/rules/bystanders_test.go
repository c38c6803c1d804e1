package rules

import (
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A node cache gives each try 2 s, which a hold followed by a slow upstream would exceed.
func TestUnusedAddressesBehindANodeCache(t *testing.T) {
	t.Parallel()
	const queries = 30
	for name, tc := range map[string]struct {
		port               int32
		node               string // of the member that has no address
		minHolds, maxHolds float64
	}{
		"unscheduled etcd member": {synth.EtcdPort, "", 0, 0},
		"stuck member":            {80, synth.NodeName, queries, queries * 1.5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, node := newTenant(t, synth.Headless("", "app", tc.port)), rig.NewAddress(t)
			n.create(fixture.With(synth.Member(n.namespace, "app", "running", n.addr(1)), fixture.OnNode(node)))
			pending := synth.Member(n.namespace, "app", "pending")
			pending.UID, pending.Spec.NodeName = "", tc.node
			_, err := cluster.Client.CoreV1().Pods(n.namespace).Create(t.Context(), pending, metav1.CreateOptions{})
			rig.Check(t, err)

			upstream := &rig.Upstream{Delay: 300 * time.Millisecond}
			d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)})
			client := probe.Client{Server: rig.Forwarder{Source: node}.Start(t, d.Addr)}
			var group errgroup.Group
			for i := range queries {
				query := probe.PTR(n.addr(100 + i))
				group.Go(func() error { return client.Expect(query, "NXDOMAIN") })
				time.Sleep(100 * time.Millisecond) // so that one stall of the machine cannot make them all late
			}
			rig.Check(t, group.Wait())
			// A reply that came too late for the node cache makes it ask again, and so shows as a second hold.
			if held := rig.Metric(t, probe.Held, d); held < tc.minHolds || held > tc.maxHolds {
				t.Errorf("%d queries caused %v holds, want %v to %v", queries, held, tc.minHolds, tc.maxHolds)
			}
		})
	}
}
