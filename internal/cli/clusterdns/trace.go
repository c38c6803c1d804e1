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

	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// This file sends queries along the way between cluster DNS and a standalone, since only that shows what they have loaded.
// An answer would not tell, as both give the same ones. So it counts the queries that arrive.

const (
	// probeType is one that the metrics count by itself, and that clients do not ask for.
	probeType = dns.TypeNSEC3
	// loopProbes is enough for each of a node's three resolvers to get one, in all likelihood.
	loopProbes = 12
	// TrafficWindow is how long a standalone is watched for queries.
	TrafficWindow = 10 * time.Second
)

// A Zone is the way of cluster DNS's queries about one pod's address.
type Zone struct {
	Addr netip.Addr
	// Asked is how many replicas of cluster DNS were asked, and Arrived how many of their queries came to the standalone.
	// Both are 0 if either has no ready pod, or if Err says why they could not be asked.
	Asked, Arrived int
	Err            error
}

// TraceZones sends a query through each replica of cluster DNS for each of [DNS.OnePerZone].
func (d *Describer) TraceZones(ctx context.Context) (zones []Zone) {
	from, to := d.Cluster.Ready(), d.Standalone.Ready()
	if len(from) > 0 && len(to) > 0 {
		d.outlastStoppingPods(ctx)
	}
	for _, addr := range d.OnePerZone() {
		z := Zone{Addr: addr}
		if len(from) > 0 && len(to) > 0 {
			var replicas []Replica
			for _, o := range from {
				replicas = append(replicas, o.Replica)
			}
			if z.Arrived, z.Err = d.probe(ctx, replicas, addr, to); z.Err == nil {
				z.Asked = len(from)
			}
		}
		zones = append(zones, z)
	}
	return zones
}

// NodesAskClusterDNS reports whether the queries that a standalone's replica sends to its node's resolvers come
// to cluster DNS. A zone that cluster DNS forwards to the standalone would then go round in a loop.
func (d *Describer) NodesAskClusterDNS(ctx context.Context, r Replica) (bool, error) {
	if len(d.Cluster.Ready()) == 0 {
		return false, nil
	}
	noPods := netip.MustParseAddr("192.0.2.1") // so that the probe itself does not loop
	arrived, err := d.probe(ctx, slices.Repeat([]Replica{r}, loopProbes), noPods, d.Cluster.Ready())
	return arrived > 0, err
}

// Traffic returns how many queries the standalone gets within TrafficWindow.
func (d *Describer) Traffic(ctx context.Context) (int, error) {
	before, err := d.totals(ctx, d.Standalone.Ready())
	if err != nil {
		return 0, err
	}
	select {
	case <-time.After(TrafficWindow):
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	after, err := d.totals(ctx, d.Standalone.Ready())
	return after.Queries - before.Queries, err
}

// probe asks each replica for a name below addr's that no cache has, and returns how many such queries the counters get.
func (d *Describer) probe(ctx context.Context, replicas []Replica, addr netip.Addr, counters []*Observation) (arrived int, err error) {
	before, err := d.totals(ctx, counters)
	if err != nil {
		return 0, err
	}
	name, _ := dns.ReverseAddr(addr.String()) // addr is valid
	var group errgroup.Group
	group.SetLimit(loopProbes)
	for _, r := range replicas {
		group.Go(func() error {
			client := r.DNS(d.cluster.Dial)
			defer client.Close()
			_, err := client.Ask(ctx, rand.String(10)+"."+name, probeType)
			if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) { // as with a dead upstream
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	after, err := d.totals(ctx, counters)
	return after.Probes - before.Probes, err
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

// totals adds up the replicas' counts of queries.
func (d *Describer) totals(ctx context.Context, replicas []*Observation) (sum Metrics, err error) {
	for _, o := range replicas {
		m, err := o.Replica.Metrics(ctx, d.cluster.Dial, o.Corefile)
		if err != nil {
			return Metrics{}, err
		}
		sum.Queries, sum.Probes = sum.Queries+m.Queries, sum.Probes+m.Probes
	}
	return sum, nil
}
