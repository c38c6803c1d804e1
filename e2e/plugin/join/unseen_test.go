package join

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
)

// In these tests, what the replica knows at etcd's first lookup gives no sign of a new member at the address.

func TestOnlyReplicaLags(t *testing.T) {
	t.Parallel()
	proxy := rig.NewAPIProxy(t, cluster, nil)
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: rig.Stanza(t), Kubeconfig: proxy.Kubeconfig})
	etcd := startSeed(t, lab.EtcdOptions{Nameserver: d.Addr}, d)
	for _, lag := range []time.Duration{3 * time.Second, 3 * time.Second, 4 * time.Second, 4 * time.Second} {
		proxy.Lag(lag)
		mustJoin(t, etcd, fmt.Sprint("with a lag of ", lag))
	}
}

// It runs alone, because the lab gives out addresses in order.
func TestAddressOfALostNodesPod(t *testing.T) {
	ctx, namespace := t.Context(), rig.Namespace(t)
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t)})
	etcd := startSeed(t, withNameserver(withHook(1), d.addr), d.replicas...)
	rig.Check(t, synth.CreateService(ctx, cluster.Client, synth.Headless(namespace, "other", 80)))

	next := addressOf(t, lab.EtcdSeed)
	for _, kind := range []string{"member", "plain"} {
		next = next.Next()
		lost := synth.Member(namespace, "other", "lost-"+kind, next.String())
		if kind == "plain" {
			lost.Spec.Hostname = ""
		}
		// The node controller gives no reason, and leaves ContainersReady as it was.
		lost.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionFalse}, {Type: corev1.ContainersReady, Status: corev1.ConditionTrue},
		}
		rig.Check(t, synth.Create(ctx, cluster.Client, lost))
		for _, replica := range d.replicas {
			awaitAddress(t, replica, cmp.Or(lost.Spec.Hostname, strings.ReplaceAll(next.String(), ".", "-"))+".other", next.String())
		}

		member := mustJoin(t, etcd, "on the address of a lost "+kind+" pod")
		if got := addressOf(t, member); got != next {
			t.Fatalf("%s got %s, but the lost pod shows %s", member, got, next)
		}
	}
}

// A member that has data redials, so a refusal would not end it. None may be logged all the same.
func TestNewSandbox(t *testing.T) {
	t.Parallel()
	ctx, namespace, upstream := t.Context(), rig.Namespace(t), &rig.Upstream{}
	d := startClusterDNS(t, lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)})
	reportLate := reportedAfter(t, upstream, 2*time.Second).EditPod
	etcd := startSeed(t, withNameserver(onJoiners(func(pod *corev1.PodSpec) {
		reportLate(pod)
		pod.RestartPolicy = corev1.RestartPolicyAlways
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "data"}) // an emptyDir
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/tmp"})
	}), d.addr), d.replicas...)
	member := mustJoin(t, etcd, "in its first sandbox")
	old := addressOf(t, member).String()

	killSandbox(t, member)
	pod, err := cluster.AwaitPod(ctx, namespace, member, func(pod *corev1.Pod) bool {
		return lab.IsReady(pod) && pod.Status.PodIP != old && pod.Status.ContainerStatuses[0].RestartCount > 0
	})
	rig.Check(t, err)
	awaitPublished(t, member)
	if !upstream.AskedAbout(pod.Status.PodIP) {
		t.Error("the seed did not look the new address up before it was reported")
	}
	log, err := cluster.PodLog(ctx, namespace, lab.EtcdSeed)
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
