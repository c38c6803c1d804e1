package join

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/rig"
	"github.com/podptr/podptr/e2e/synth"
)

// reportedLate has each new member's address reported once meanwhile, which begins at the seed's first lookup of it, has returned.
func reportedLate(t *testing.T, upstream *rig.Upstream, meanwhile func()) lab.EtcdOptions {
	return lab.EtcdOptions{EditPod: rig.ReportLate(t, cluster, rig.Namespace(t), func(ctx context.Context, _, addr string) {
		select {
		case <-upstream.Asked(addr):
			meanwhile()
		case <-ctx.Done():
		}
	})}
}

func joinLate(t *testing.T, path *rig.Forwarder, upstream *rig.Upstream, late time.Duration) {
	t.Parallel()
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)})
	if path != nil {
		d.addr = path.Start(t, d.addr)
	}
	d.allJoin(t, reportedLate(t, upstream, func() { time.Sleep(late) }), 1)
	if rig.Metric(t, probe.Waits("timeout"), d.replicas...) == 0 {
		t.Error("no hold ran out, so the resolver never had to ask again")
	}
}

func TestLate(t *testing.T) {
	t.Parallel()
	t.Run("8s direct", func(t *testing.T) { joinLate(t, nil, &rig.Upstream{}, 8*time.Second) })
	t.Run("8s direct made up", func(t *testing.T) { joinLate(t, nil, &rig.Upstream{EveryPTR: madeUp}, 8*time.Second) })
	for name, path := range rig.ForwardedPaths() {
		t.Run("6s "+name, func(t *testing.T) { joinLate(t, &path, &rig.Upstream{}, 6*time.Second) })
		t.Run("3s "+name+" made up", func(t *testing.T) { joinLate(t, &path, &rig.Upstream{EveryPTR: madeUp}, 3*time.Second) })
	}
}

func TestWatchResetDuringAHold(t *testing.T) {
	t.Parallel()
	upstream, proxy := &rig.Upstream{}, rig.NewAPIProxy(t, cluster, nil)
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t, "kubeconfig "+proxy.Kubeconfig), Upstream: upstream.Start(t)})
	d.allJoin(t, reportedLate(t, upstream, func() {
		proxy.Reset()
		time.Sleep(2 * time.Second)
	}), 1)
	if log := d.replicas[0].Output(); !strings.Contains(log, "Cannot watch") {
		t.Errorf("the watch did not break:\n%s", log)
	}
}

func TestReplicaStopsDuringAHold(t *testing.T) {
	t.Parallel()
	upstream := &rig.Upstream{}
	corefile := lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t), Lameduck: time.Second}
	leaving, staying := rig.DNS(t, cluster, "leaving", corefile), rig.DNS(t, cluster, "staying", corefile)
	addr := rig.Balance(t, leaving)
	clusterDNS{addr, []*lab.CoreDNS{staying}}.allJoin(t, reportedLate(t, upstream, func() {
		if err := errors.Join(rig.Rebalance(t, addr, staying), leaving.Signal(syscall.SIGTERM), leaving.Wait()); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second)
	}), 1)
}

// A member on the host's network stands for one on a VM: it dials from the pods' gateway, which is near them
// and no pod's. Only the upstream resolver has its name.
func TestPeerOnAVMWhileAMemberIsStuck(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), rig.Namespace(t)
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: (&rig.Upstream{EveryPTR: "vm.example.net."}).Start(t)}).behindNodeCache(t)
	rig.Check(t, cluster.CreateNamespace(ctx, namespace), synth.Create(ctx, cluster.Client, synth.Member(namespace, lab.EtcdService, "stuck")))
	options := onJoiners(func(pod *corev1.PodSpec) {
		pod.HostNetwork = true
		pod.HostAliases = []corev1.HostAlias{{IP: cluster.NodeIP(), Hostnames: []string{pod.Hostname + ".etcd." + namespace + ".svc.cluster.local"}}}
	})
	options.SANs = []string{"*.etcd." + namespace + ".svc.cluster.local", "*.example.net"}
	d.allJoin(t, options, 1)
}
