package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// These tests show that an etcd member which never gets an address costs nobody an answer.

// vm is the upstream resolver's name for the addresses of VMs, which lie among the pods'.
const vm = "vm.example.net."

// stuckEtcd is an etcd with one member that runs and one that is stuck, and the DNS replicas that know of it.
type stuckEtcd struct {
	tenant
	podptr   bool // whether the replicas have it
	replicas []*lab.CoreDNS
	server   string // stands for the replicas
}

// besideStock runs test with podptr, which has the options, and without it. Both must give the same results.
func besideStock(t *testing.T, replicas int, upstream *rig.Upstream, test func(*testing.T, stuckEtcd), options ...string) {
	t.Parallel()
	upstreamAddr := upstream.Start(t)
	for name, podptr := range map[string]bool{"podptr": true, "stock": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := stuckEtcd{tenant: newTenant(t, synth.Headless("", "etcd", synth.EtcdPort)), podptr: podptr}
			e.create(synth.Member(e.namespace, "etcd", "running", e.addr(1)), synth.Member(e.namespace, "etcd", "stuck"),
				synth.Member(e.namespace, "etcd", "asking", e.unused(memberHost)), fixture.Pod(e.namespace, "neighbour", e.unused(neighbourHost)))
			corefile := lab.Corefile{Upstream: upstreamAddr}
			if podptr {
				corefile.Podptr = rig.Stanza(t, options...)
			}
			for i := range replicas {
				e.replicas = append(e.replicas, rig.DNS(t, cluster, fmt.Sprint("replica-", i), corefile))
			}
			e.server = rig.Balance(t, e.replicas...)
			test(t, e)
		})
	}
}

// The hosts, in a stuck etcd's block of addresses, of one of its members and of a pod that is no member.
const (
	memberHost    = 2
	neighbourHost = 3
)

// A lookup asks about an address, and is nil if it gets the right result.
type lookup func(addr string) error

func (n tenant) with(resolver lab.StubResolver, host rig.Host, want string) lookup {
	return func(addr string) error { return host.Expect(n.t.Context(), resolver, addr, want) }
}

var truncated = regexp.MustCompile(`;; flags:[a-z ]* tc\b`)

// withDig wants a text in dig's output, and no TC bit.
func (n tenant) withDig(host rig.Host, want string, options ...string) lookup {
	return func(addr string) error {
		out, err := host.Run(n.t.Context(), slices.Concat([]string{"dig", "+ignore", "-x", addr}, options)...)
		if err == nil && (!strings.Contains(out, want) || truncated.MatchString(out)) {
			return fmt.Errorf("want %s without TC from dig, got:%s", want, out)
		}
		return err
	}
}

// lookUp makes each lookup so many times, each time for another address that no pod has. All must succeed.
// podptr must have held every one, or the stuck member did not matter to it.
func (e stuckEtcd) lookUp(times int, lookups ...lookup) {
	total := times * len(lookups)
	var all errgroup.Group
	all.SetLimit(10) // each starts several processes
	for i := range total {
		all.Go(func() error { return lookups[i%len(lookups)](e.unused(100 + i)) })
	}
	rig.Check(e.t, all.Wait())
	if e.podptr {
		rig.AwaitCount(e.t, probe.Held, float64(total), e.replicas...)
	}
}

// behindForwarders returns a host behind each kind of forwarder.
func (e stuckEtcd) behindForwarders(udpOnly bool) (hosts []rig.Host) {
	for _, path := range rig.ForwardedPaths() {
		forwarder := path.Start(e.t, e.server)
		if udpOnly {
			rig.DropTCP(e.t, forwarder)
		}
		hosts = append(hosts, rig.NewHost(e.t, e.unused(10+len(hosts)), forwarder, "edns0"))
	}
	return hosts
}

func TestUnusedAddressIsDenied(t *testing.T) {
	besideStock(t, 2, &rig.Upstream{}, func(_ *testing.T, e stuckEtcd) {
		var lookups []lookup
		for _, host := range e.behindForwarders(false) {
			lookups = append(lookups, e.with(lab.Go, host, "NXDOMAIN"), e.with(lab.Glibc, host, "NXDOMAIN"), e.withDig(host, "status: NXDOMAIN"))
		}
		e.lookUp(2, lookups...)
	}, shortWait)
}

func TestVMsNameWithoutTCP(t *testing.T) {
	besideStock(t, 2, &rig.Upstream{EveryPTR: vm}, func(t *testing.T, e stuckEtcd) {
		rig.DropTCP(t, e.server)
		member := rig.NewHost(t, e.unused(memberHost), e.server, "edns0")
		if _, err := member.Run(t.Context(), "dig", "+tcp", "+tries=1", "+timeout=1", "example.org"); err == nil {
			t.Fatal("TCP was not dropped")
		}
		var lookups []lookup
		for _, host := range append(e.behindForwarders(true), member) {
			lookups = append(lookups, e.with(lab.Go, host, vm), e.with(lab.Glibc, host, vm), e.with(lab.Musl, host, vm))
		}
		e.lookUp(2, lookups...)
	})
}

// Go 1.19 to 1.22 take TC over TCP for a failure. With four replicas, each try may be some replica's first.
func TestVMsNameIsNeverTruncated(t *testing.T) {
	besideStock(t, 4, &rig.Upstream{EveryPTR: vm}, func(t *testing.T, e stuckEtcd) {
		host := rig.NewHost(t, e.unused(neighbourHost), rig.Forwarder{Source: cluster.NodeIP()}.Start(t, e.server))
		e.lookUp(8, e.with(lab.Go, host, vm), e.withDig(host, vm), e.withDig(host, vm, "+tcp"))
	})
}
