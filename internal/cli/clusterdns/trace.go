package clusterdns

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podptr/podptr/internal/cli/corefile"
)

// Arrivals asks each ready replica of cluster DNS about addr's reverse zone, and returns how many it has
// asked and how many of the queries have arrived at the standalone. Only this shows what the replicas have loaded.
//
// An answer would not tell, since the standalone gives the same ones as cluster DNS. So it counts the
// standalone's SOA queries, which clients rarely send, and uses a name that no cache has.
func (d *Describer) Arrivals(ctx context.Context, addr netip.Addr) (asked, arrived int, err error) {
	before, err := d.soaQueries(ctx)
	if err != nil {
		return 0, 0, err
	}
	name, _ := dns.ReverseAddr(addr.String()) // addr is valid
	replicas := d.Cluster.Ready()
	var group errgroup.Group
	group.SetLimit(ParallelRequests)
	for _, o := range replicas {
		group.Go(func() error {
			client := o.DNS(d.cluster.Dial)
			defer client.Close()
			_, err := client.Ask(ctx, rand.String(10)+"."+name, dns.TypeSOA)
			if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) { // as with a dead upstream
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, 0, err
	}
	after, err := d.soaQueries(ctx)
	return len(replicas), after - before, err
}

func (d *Describer) soaQueries(ctx context.Context) (total int, err error) {
	for _, o := range d.Standalone.Ready() {
		m, err := o.Replica.Metrics(ctx, d.cluster.Dial, o.Corefile)
		if err != nil {
			return 0, err
		}
		total += m.SOAQueries
	}
	return total, nil
}

// ZoneOf returns what the Corefile of cluster DNS does with a PTR query for addr. It is zero if that cannot be read.
func (d *DNS) ZoneOf(addr netip.Addr) corefile.Route {
	if f := d.Cluster.Corefile(); f != nil {
		return f.ReverseRoute(addr)
	}
	return corefile.Route{}
}

// OnePerZone returns one of the survey's samples for each range and, within it, each zone of cluster DNS's Corefile.
func (d *DNS) OnePerZone() []netip.Addr {
	return slices.CompactFunc(slices.Clone(d.Pods.Samples), func(a, b netip.Addr) bool { return RangeOf(a) == RangeOf(b) && d.ZoneOf(a).Zone == d.ZoneOf(b).Zone })
}
