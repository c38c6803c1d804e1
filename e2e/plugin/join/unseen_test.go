package join

import (
	"cmp"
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
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// In these tests, what the replicas know at etcd's first lookup gives no sign of a new member at the address.

func TestReplicasHaveNotHeardOfThePod(t *testing.T) {
	t.Parallel()
	d := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t))
	etcd := d.startEtcd(t, lab.EtcdOptions{})
	member := etcd.NextMember()
	join := d.BeginWithholding(etcd, func(r rig.Report) bool { return r.Namespace == etcd.Namespace && r.Pod == member })
	join.AwaitLookup(d.Upstream)
	join.Release()
	join.MustSucceed()
}

// It runs alone, because the lab gives out addresses in order.
func TestAddressOfALostNodesPod(t *testing.T) {
	d := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t))
	etcd := d.startEtcd(t, lab.EtcdOptions{})
	rig.Check(t, synth.CreateService(t.Context(), cluster.Client, synth.Headless(etcd.Namespace, "other", 80)))

	next := netip.MustParseAddr(etcd.Address(lab.EtcdSeed))
	for _, kind := range []string{"member", "plain"} {
		next = next.Next()
		lost := fixture.With(synth.Member(etcd.Namespace, "other", "lost-"+kind, next.String()), fixture.OnLostNode)
		if kind == "plain" {
			lost.Spec.Hostname = ""
		}
		rig.Check(t, synth.Create(t.Context(), cluster.Client, lost))
		name := cmp.Or(lost.Spec.Hostname, strings.ReplaceAll(next.String(), ".", "-")) + ".other." + etcd.Namespace + ".svc.cluster.local."
		for _, replica := range d.replicas {
			rig.Check(t, replica.Await(t.Context(), time.Minute, func(context.Context) error {
				return probe.Client{Server: replica.Addr}.Expect(probe.A(name), next.String())
			}))
		}

		ranOut := rig.Metric(t, probe.Waits("timeout"), d.replicas...)
		join := d.Begin(etcd)
		if join.Addr != next.String() {
			t.Fatalf("%s got %s, but the lost pod shows %s", join.Member, join.Addr, next)
		}
		// The kubernetes plugin has the lost pod's name, so the query does not show at the upstream.
		rig.AwaitCount(t, probe.Waits("timeout"), ranOut+1, d.replicas...)
		join.Release()
		join.MustSucceed()
	}
}

// A member that has data redials, so a refusal would not end it. None may be logged all the same.
func TestNewSandbox(t *testing.T) {
	t.Parallel()
	d, gate := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t)), rig.NewGate(t, cluster)
	etcd := d.startEtcd(t, lab.EtcdOptions{})
	joining := etcd.BeginJoin(gate.AsInitContainer, func(pod *corev1.PodSpec) {
		pod.RestartPolicy = corev1.RestartPolicyAlways
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "data"}) // an emptyDir
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/tmp"})
	})
	oldAddr, startEtcd := gate.Await()
	startEtcd()
	member := joining.MustSucceed()

	isAddress := rig.AddressOf(etcd.Namespace, member)
	withheld := d.API.Withhold(t, func(r rig.Report) bool { return isAddress(r) && r.Addr != oldAddr })
	killSandbox(t, member)
	newAddr, startEtcd := gate.Await() // a new sandbox runs the init containers again
	withheld.AwaitCaught()
	startEtcd()
	rig.AwaitEvent(t, "the seed to look the new address up", d.Upstream.Asked(newAddr))
	withheld.Release()

	_, err := cluster.AwaitPod(t.Context(), etcd.Namespace, member, func(pod *corev1.Pod) bool {
		return lab.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount > 0
	})
	rig.Check(t, err)
	etcd.AwaitPublished(member)
	log, err := cluster.PodLog(t.Context(), etcd.Namespace, lab.EtcdSeed)
	rig.Check(t, err)
	if refusals := lab.Refusals(log); len(refusals) > 0 {
		t.Errorf("the seed logged %d refusals, first: %s", len(refusals), refusals[0])
	}
}

// killSandbox has the kubelet give a pod a new sandbox, and with it a new address.
func killSandbox(t *testing.T, pod string) {
	filter := fmt.Sprintf(`labels."io.kubernetes.pod.namespace"==%s,labels."io.kubernetes.pod.name"==%s,labels."io.cri-containerd.kind"==sandbox`, rig.Namespace(t), pod)
	id, err := lab.Run(t.Context(), "ctr", "--namespace=k8s.io", "containers", "list", "--quiet", filter)
	rig.Check(t, err)
	_, err = lab.Run(t.Context(), "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", strings.TrimSpace(id))
	rig.Check(t, err)
}
