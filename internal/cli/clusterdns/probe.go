package clusterdns

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file sends queries along the way between cluster DNS and a standalone, since only that shows what they have loaded.
// An answer would not tell, as both give the same ones. So it counts the queries that arrive.

// Probes have types that CoreDNS's metrics count by themselves, and that clients do not ask for. Each direction has
// its own, so that a command never counts another command's probe where that was sent, only where it has arrived.
const (
	towardsStandalone = dns.TypeNSEC3
	towardsClusterDNS = dns.TypeNSEC
)

const (
	// loopProbes is enough for each of a node's three resolvers to get one, in all likelihood.
	loopProbes = 12
	// recounts is how often a zone is probed again if queries arrive although the Corefile does not forward it.
	recounts = 3
	// TrafficWindow is how long a standalone is watched for queries.
	TrafficWindow = 10 * time.Second
)

// A Prober asks the servers of a snapshot.
type Prober struct {
	cluster  kube.Cluster
	snapshot *Snapshot
}

// NewProber returns a Prober for a snapshot of cluster.
func NewProber(cluster kube.Cluster, snapshot *Snapshot) Prober { return Prober{cluster, snapshot} }

// A Zone is the way of cluster DNS's queries about one pod's address.
type Zone struct {
	Addr netip.Addr
	// Asked is how many replicas of cluster DNS were asked, and Arrived how many of their queries came to the standalone.
	// Both are 0 if either has no ready pod, if the queries would loop, or if Err says why they could not be asked.
	Asked, Arrived int
	Err            error
}

// TraceZones sends a query through each replica of cluster DNS for each of [Snapshot.OnePerZone].
func (p Prober) TraceZones(ctx context.Context) (zones []Zone) {
	from, to := p.snapshot.ClusterDNS.Value().Ready(), p.snapshot.Standalone.Value().Ready()
	wouldLoop := p.snapshot.Standalone.Value().Mode == DirectOnly && p.snapshot.ForwardedToStandalone().Present()
	canAsk, err := len(from) > 0 && len(to) > 0 && !wouldLoop, p.snapshot.ClusterDNS.WhyUnknown()
	if canAsk {
		err = p.outlastStoppingPods(ctx)
	}
	for _, addr := range p.snapshot.OnePerZone() {
		if canAsk && err == nil {
			zones = append(zones, p.traceZone(ctx, addr, from, to))
		} else {
			zones = append(zones, Zone{Addr: addr, Err: err})
		}
	}
	return zones
}

func (p Prober) traceZone(ctx context.Context, addr netip.Addr, from, to []*Observation) Zone {
	var replicas []Replica
	for _, o := range from {
		replicas = append(replicas, o.Replica)
	}
	arrived, err := p.probe(ctx, towardsStandalone, replicas, addr, to)
	// Another command's probes of another zone can only add to a count, so the lowest count is the true one.
	expected := p.snapshot.Standalone.Value().Is(p.snapshot.ZoneOf(addr).Upstreams...)
	for try := 0; try < recounts && err == nil && arrived > 0 && !expected; try++ {
		var again int
		if err = sleep(ctx, time.Duration(rand.Intn(500))*time.Millisecond); err == nil {
			again, err = p.probe(ctx, towardsStandalone, replicas, addr, to)
		}
		arrived = min(arrived, again)
	}
	if err != nil {
		return Zone{Addr: addr, Err: err}
	}
	return Zone{Addr: addr, Asked: len(from), Arrived: arrived}
}

// NodesAskClusterDNS reports whether the queries that a standalone's replica sends to its node's resolvers come
// to cluster DNS. A zone that cluster DNS forwards to the standalone would then go round in a loop.
func (p Prober) NodesAskClusterDNS(ctx context.Context, r Replica) (bool, error) {
	counters := p.snapshot.ClusterDNS.Value().Ready()
	if len(counters) == 0 {
		return false, p.snapshot.ClusterDNS.WhyUnknown()
	}
	noPods := netip.MustParseAddr("192.0.2.1") // so that the probe itself does not loop
	arrived, err := p.probe(ctx, towardsClusterDNS, slices.Repeat([]Replica{r}, loopProbes), noPods, counters)
	return arrived > 0, err
}

// Traffic returns how many queries, other than probes, the standalone gets within TrafficWindow.
func (p Prober) Traffic(ctx context.Context) (int, error) {
	isClients := func(qtype uint16) bool { return qtype != towardsStandalone && qtype != towardsClusterDNS }
	return p.countDuring(ctx, p.snapshot.Standalone.Value().Ready(), isClients, func() error { return sleep(ctx, TrafficWindow) })
}

// CheckUpstream has a replica of the standalone behind svc, whose Corefile is f, resolve a name that it
// must get from its upstream. It passes if f answers the cluster's names itself.
func (p Prober) CheckUpstream(ctx context.Context, r Replica, svc *corev1.Service, f *corefile.File) error {
	if f.PassesOnTo() == nil {
		return nil
	}
	var err error
	if cluster := p.snapshot.ClusterDNS.Value(); cluster.Corefile() != nil {
		err = r.CheckAnswer(ctx, p.cluster.Dial, cluster.Service, cluster.Corefile().File)
	} else {
		err = r.checkAddress(ctx, p.cluster.Dial, svc, f.Domain())
	}
	if err != nil {
		return fmt.Errorf("%w, so its queries do not seem to reach cluster DNS through its upstream, %s", err, f.PassesOnTo()[0])
	}
	return nil
}

// probe asks each replica for a name below addr's that no cache has, and returns how many such queries the counters get.
func (p Prober) probe(ctx context.Context, qtype uint16, replicas []Replica, addr netip.Addr, counters []*Observation) (int, error) {
	name, _ := dns.ReverseAddr(addr.String()) // addr is valid
	return p.countDuring(ctx, counters, func(counted uint16) bool { return counted == qtype }, func() error {
		var group errgroup.Group
		group.SetLimit(loopProbes)
		for _, r := range replicas {
			group.Go(func() error {
				client := r.DNS(p.cluster.Dial)
				defer client.Close()
				_, err := client.Ask(ctx, rand.String(10)+"."+name, qtype)
				if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) { // as with a dead upstream
					return nil
				}
				return err
			})
		}
		return group.Wait()
	})
}

// countDuring returns how many queries of the wanted types the replicas get while act runs.
func (p Prober) countDuring(ctx context.Context, replicas []*Observation, wanted func(qtype uint16) bool, act func() error) (int, error) {
	total := func() (sum int, err error) {
		for _, o := range replicas {
			m, err := o.Replica.Metrics(ctx, p.cluster.Dial, o.Corefile)
			if err != nil {
				return 0, err
			}
			for qtype, count := range m.Queries {
				if wanted(dns.StringToType[qtype]) {
					sum += count
				}
			}
		}
		return sum, nil
	}
	before, err := total()
	if err == nil {
		err = act()
	}
	if err != nil {
		return 0, err
	}
	after, err := total()
	if err != nil {
		return 0, err
	}
	return after - before, nil
}

// outlastStoppingPods waits a little for the standalone's terminating pods to go. Just after a rollout the
// sockets of cluster DNS still lead to them, and the queries that they get would not be counted.
func (p Prober) outlastStoppingPods(ctx context.Context) error {
	const patience = 15 * time.Second // a pod that is stuck for longer gets no queries
	for start := time.Now(); time.Since(start) < patience; {
		pods, err := listPodsBehind(ctx, p.cluster.Client, p.snapshot.Standalone.Value().Service)
		if err != nil || !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
			return err
		}
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
