package join

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
)

// A node cache keeps a cloud's made-up name for the joiner's address. TestBehindAForwarder has this case with podptr.
func TestMadeUpNamesBehindANodeCacheWithoutPodptr(t *testing.T) {
	t.Parallel()
	d := startClusterDNS(t, &rig.Upstream{MakesUpNames: true}, "").behind(t, nodeCache)
	rig.Check(t, probe.Client{Server: d.addr}.Expect(probe.PTR("10.244.9.9"), rig.MadeUpName("10.244.9.9")))
	d.MustBeRefused(d.startEtcd(t, lab.EtcdOptions{}))
}

func TestBlackHoledUpstream(t *testing.T) {
	t.Parallel()
	d := startClusterDNS(t, &rig.Upstream{Silent: true}, rig.Stanza(t))
	d.MustJoin(d.startEtcd(t, lab.EtcdOptions{}))
}

// After a PTR miss etcd resolves each exact name in the certificate, and the joiner's is just as late.
func TestExactSANs(t *testing.T) {
	t.Parallel()
	exact := func(t *testing.T) (options lab.EtcdOptions) {
		for _, member := range []string{lab.EtcdSeed, "member-1"} {
			options.SANs = append(options.SANs, fmt.Sprintf("%s.%s.%s.svc.cluster.local", member, lab.EtcdService, rig.Namespace(t)))
		}
		return options
	}
	t.Run("podptr", func(t *testing.T) {
		d := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t))
		d.MustJoin(d.startEtcd(t, exact(t)))
	})
	t.Run("stock", func(t *testing.T) {
		d := startClusterDNS(t, &rig.Upstream{}, "")
		d.MustBeRefused(d.startEtcd(t, exact(t)))
	})
}

// The shipper and the seed share a node cache, so podptr sees them as one client.
func TestBesideALogShipper(t *testing.T) {
	t.Parallel()
	d := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t)).behind(t, nodeCache)
	etcd := d.startEtcd(t, lab.EtcdOptions{})
	// The shipper's queries are held only while some member is starting.
	rig.Check(t, synth.CreateService(t.Context(), cluster.Client, synth.Headless(etcd.Namespace, "other", 80)),
		synth.Create(t.Context(), cluster.Client, synth.Member(etcd.Namespace, "other", "stuck")))
	shipLogs(t, d.addr)
	rig.AwaitCount(t, probe.Held, 100, d.replicas...)
	d.MustJoin(etcd)
}

// shipLogs asks about addresses of the pod network that no pod has, 100 times a second until the test ends.
func shipLogs(t *testing.T, server string) {
	var lookups sync.WaitGroup
	t.Cleanup(lookups.Wait)
	lookups.Go(func() {
		for n, pace := 0, time.Tick(10*time.Millisecond); t.Context().Err() == nil; n++ {
			// The lookups are only load: the package rules checks such answers.
			lookups.Go(func() {
				_, _ = probe.Client{Server: server}.Ask(probe.PTR(fmt.Sprintf("10.244.%d.%d", 100+n/256, n%256)))
			})
			<-pace
		}
	})
}
