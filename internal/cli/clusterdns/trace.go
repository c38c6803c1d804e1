package clusterdns

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/poll"
)

// Arrivals asks each ready replica of cluster DNS about addr's reverse zone, and returns how many it has
// asked and how many of the queries have arrived at the standalone. Only this shows what the replicas have loaded.
//
// An answer would not tell, since the standalone gives the same ones as cluster DNS. So it counts the
// standalone's SOA queries, which clients rarely send, and uses a name that no cache has.
func (d *Describer) Arrivals(ctx context.Context, addr netip.Addr) (asked, arrived int, err error) {
	d.outlastStoppingPods(ctx)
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

// outlastStoppingPods waits a little for the standalone's terminating pods to go. Just after a rollout the
// sockets of cluster DNS still lead to them, and the queries that they get would not be counted.
func (d *Describer) outlastStoppingPods(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	svc := d.Standalone.Service
	_ = poll.Until(ctx, time.Second, func(ctx context.Context) error { // one that is stuck gets no queries
		pods, err := d.cluster.Client.CoreV1().Pods(svc.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(svc.Spec.Selector)})
		if err == nil && slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
			return errors.New("a pod is terminating")
		}
		return nil
	})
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
