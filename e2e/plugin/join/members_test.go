package join

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/scenario"
)

// awaitPublished waits until the etcd that now runs in a pod has been accepted by its peers.
func awaitPublished(t *testing.T, pod string) {
	rig.Check(t, lab.Await(t.Context(), pod+" to join", 3*time.Minute, func(ctx context.Context) error {
		log, err := cluster.Client.CoreV1().Pods(rig.Namespace(t)).GetLogs(pod, &corev1.PodLogOptions{Container: "etcd"}).DoRaw(ctx)
		if err == nil && !strings.Contains(string(log), "published local member") {
			return fmt.Errorf("it has logged: %s", log)
		}
		return err
	}))
}

func withNameserver(options lab.EtcdOptions, addr string) lab.EtcdOptions {
	options.Nameserver = addr
	return options
}

// startSeed starts an etcd in the test's namespace, and waits until replicas know its first member.
func startSeed(t *testing.T, options lab.EtcdOptions, replicas ...*lab.CoreDNS) *lab.Etcd {
	options.Namespace = rig.Namespace(t)
	etcd := scenario.StartEtcd(t, cluster, options)
	for _, d := range replicas {
		awaitAddress(t, d, lab.EtcdSeed+".etcd", addressOf(t, lab.EtcdSeed).String())
	}
	return etcd
}

// awaitAddress waits until a name in the test's namespace has just one address.
func awaitAddress(t *testing.T, d *lab.CoreDNS, name, addr string) {
	rig.Check(t, d.Await(t.Context(), time.Minute, func(context.Context) error {
		return probe.Client{Server: d.Addr}.Expect(probe.A(name+"."+rig.Namespace(t)+".svc.cluster.local."), addr)
	}))
}

// mustJoin starts a member that must join without a refusal, and returns its name.
func mustJoin(t *testing.T, etcd *lab.Etcd, how string) string {
	result, err := etcd.Join(t.Context())
	rig.Check(t, err)
	if err := result.Err(); err != nil {
		t.Fatalf("%s: %v", how, err)
	}
	t.Logf("%s: %s joined on its first start, %s", t.Name(), result.Member, how)
	return result.Member
}

func addressOf(t *testing.T, member string) netip.Addr {
	pod, err := cluster.AwaitPod(t.Context(), rig.Namespace(t), member, lab.HasAddress)
	rig.Check(t, err)
	return netip.MustParseAddr(pod.Status.PodIP)
}
