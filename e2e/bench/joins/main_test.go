// Package joins measures what a real clock and a real kubelet decide: how many members join, and how late an address
// may be. The results depend on the machine, so these are benchmarks and not tests. "make bench" runs each once.
package joins

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

var (
	cluster *lab.Cluster
	older   = []lab.EtcdVersion{lab.Etcd32, lab.Etcd34, lab.Etcd35, lab.Etcd36}
	// stanzas are the two sides of a comparison.
	stanzas = []struct{ name, text string }{{"podptr", "podptr"}, {"without", ""}}

	nodeCache     = &rig.Forwarder{Source: lab.NodeIPv4}
	forwardedZone = &rig.Forwarder{Source: rig.ClusterDNSPod, ClusterDNS: true}
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Etcd: older, Prepare: lab.ProvideResolvers})
	cluster = lab.Must(lab.Start(context.Background(), lab.Options{Node: true}))
	lab.Must(0, rig.CreateClusterDNSPod(context.Background(), cluster))
	m.Run()
}

// nameserver returns the address at which pods reach d: that of forwarder, unless it is nil.
func nameserver(b *testing.B, d *lab.CoreDNS, forwarder *rig.Forwarder) string {
	if forwarder == nil {
		return d.Addr
	}
	return forwarder.Start(b, d.Addr)
}

// A tally counts the members that join on their first start, and times them.
type tally struct {
	tried   int
	seconds []float64
}

func (c *tally) join(b *testing.B, etcd *rig.Etcd, edits ...func(*corev1.PodSpec)) {
	start := time.Now()
	result, err := etcd.Join(b.Context(), edits...)
	rig.Check(b, err)
	c.tried++
	if result.Joined {
		c.seconds = append(c.seconds, time.Since(start).Seconds())
	}
}

func (c *tally) report(b *testing.B) {
	b.ReportMetric(0, "ns/op") // which hides it
	b.ReportMetric(float64(len(c.seconds)), "joined")
	b.ReportMetric(float64(c.tried), "tried")
	if len(c.seconds) > 0 {
		slices.Sort(c.seconds)
		b.ReportMetric(c.seconds[len(c.seconds)/2], "median-s")
	}
}
