package joins

import (
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// BenchmarkLimit has the test command measure how late an address may be, and holds that against real members:
// one must join if its address is a second earlier than the limit, and one must not if it is a second later.
func BenchmarkLimit(b *testing.B) {
	image, err := cluster.EtcdImage(b.Context(), lab.Etcd37)
	rig.Check(b, err)
	for name, forwarder := range map[string]*rig.Forwarder{"direct": nil, "zone": forwardedZone} {
		b.Run(name, func(b *testing.B) {
			late := rig.NewLate(b, cluster, &rig.Upstream{})
			server := nameserver(b, rig.DNS(b, cluster, "dns", late.Corefile("podptr")), forwarder)
			report := user.Decode[user.TestReport](user.Podptr(b, "test", "--output=json", "--etcd-image", image, "--dns", server).Want(0))
			if report.PatienceSeconds == nil {
				b.Fatal("the command measured no limit")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(*report.PatienceSeconds, "limit-s")

			limit := time.Duration(*report.PatienceSeconds * float64(time.Second))
			etcd := rig.StartEtcd(b, cluster, lab.EtcdOptions{Nameserver: server})
			for _, delay := range []time.Duration{limit - time.Second, limit + time.Second} {
				join := late.Begin(etcd)
				join.AwaitLookup(late.Upstream)
				time.Sleep(delay)
				join.Release()
				if err := join.Err(); (err == nil) != (delay < limit) {
					b.Errorf("with an address that is %s late, the join's error is: %v", delay, err)
				}
			}
		})
	}
}
