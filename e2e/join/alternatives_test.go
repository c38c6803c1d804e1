package join

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/join/internal/scenario"
	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/rig"
)

// An alternative is a way to have new members join.
type alternative struct {
	stanza string
	sans   []string // beside the wildcard
	edit   func(*corev1.PodSpec)
	// needsNoDNS is set if a member must join on its first start however far DNS lags.
	needsNoDNS bool
}

func withInitContainer(script string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.InitContainers = []corev1.Container{{
			Name: "init", Image: pod.Containers[0].Image, Command: []string{"sh", "-c", script},
			Env: []corev1.EnvVar{{Name: "NAMESPACE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}}},
		}}
	}
}

// TestAlternatives measures the README's table. Every way must work while DNS keeps up.
func TestAlternatives(t *testing.T) {
	t.Parallel()
	var firstPodAddresses []string
	for i := range 1024 {
		firstPodAddresses = append(firstPodAddresses, fmt.Sprintf("10.244.%d.%d", i/256, i%256))
	}
	for name, way := range map[string]alternative{
		"podptr":     {stanza: "podptr"},
		"restarts":   {edit: func(pod *corev1.PodSpec) { pod.RestartPolicy = corev1.RestartPolicyOnFailure }},
		"empty init": {edit: withInitContainer("true")},
		// nslookup sends real queries, where most programs would find the pod's own name in /etc/hosts.
		"own name": {edit: withInitContainer(`until nslookup -type=a $HOSTNAME.etcd.$NAMESPACE.svc.cluster.local. | busybox grep -qw "$(busybox hostname -i)"; do sleep 1; done`)},
		"skip flag": {needsNoDNS: true, edit: func(pod *corev1.PodSpec) {
			pod.Containers[0].Args = append(pod.Containers[0].Args, "--peer-skip-client-san-verification")
		}},
		"ip sans": {needsNoDNS: true, sans: firstPodAddresses},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const members, membersUnderLag = 10, 6
			etcd, lag := way.start(t)
			joined, crashes := measureJoins(t, etcd, members)
			switch name {
			case "restarts":
				if joined != members || crashes == 0 {
					t.Error("want every member to join, and some only after a crash")
				}
				return // under a lag it only takes more restarts, with the kubelet's growing pauses
			case "empty init", "own name": // they narrow the race, and on a busy machine can still lose it
				if joined < members-2 {
					t.Error("want nearly every member to join")
				}
			default:
				if joined != members {
					t.Error("want every member to join")
				}
			}
			lag.Store(true)
			t.Log("Now one of the two DNS replicas hears of everything 3 s late.")
			if joined, _ := measureJoins(t, etcd, membersUnderLag); way.needsNoDNS && joined != membersUnderLag {
				t.Error("want every member to join")
			}
		})
	}
}

// start runs a seed behind two DNS replicas, of which one lags once lag is set.
func (a alternative) start(t *testing.T) (etcd *lab.Etcd, lag *atomic.Bool) {
	lag = new(atomic.Bool)
	slow := rig.NewAPIProxy(t, cluster, func(*http.Request) {
		if lag.Load() {
			time.Sleep(3 * time.Second)
		}
	})
	namespace := rig.Namespace(t)
	return scenario.StartEtcd(t, cluster, lab.EtcdOptions{
		Namespace: namespace, EditPod: a.edit, SANs: append([]string{"*.etcd." + namespace + ".svc.cluster.local"}, a.sans...),
		Nameserver: rig.Balance(t, rig.DNS(t, cluster, "a", lab.Corefile{Podptr: a.stanza}), rig.DNS(t, cluster, "b", lab.Corefile{Podptr: a.stanza, Kubeconfig: slow.Kubeconfig})),
	}), lag
}

// measureJoins adds n members, one after another, and waits for any that the kubelet restarts.
func measureJoins(t *testing.T, etcd *lab.Etcd, n int) (joined, crashes int) {
	var took []time.Duration
	for range n {
		start := time.Now()
		result, err := etcd.Join(t.Context())
		rig.Check(t, err)
		pod, err := cluster.AwaitPod(t.Context(), rig.Namespace(t), result.Member, func(*corev1.Pod) bool { return true })
		rig.Check(t, err)
		if pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
			rig.Check(t, lab.Await(t.Context(), "a later start", 2*time.Minute, func(ctx context.Context) error {
				if log, err := cluster.Kubectl(ctx, "logs", "--namespace="+pod.Namespace, pod.Name); err != nil || !strings.Contains(log, "published local member") {
					return fmt.Errorf("%s has not joined: %w", pod.Name, err)
				}
				return nil
			}))
			pod, err = cluster.AwaitPod(t.Context(), pod.Namespace, pod.Name, lab.IsReady)
			rig.Check(t, err)
			result.Joined, crashes = true, crashes+int(pod.Status.ContainerStatuses[0].RestartCount)
		}
		if result.Joined {
			took = append(took, time.Since(start))
		}
	}
	slices.Sort(took)
	t.Logf("%s: %d of %d joined, after %d crashes in all, and took %.1f s", t.Name(), len(took), n, crashes, seconds(took))
	return len(took), crashes
}

func seconds(durations []time.Duration) (all []float64) {
	for _, d := range durations {
		all = append(all, d.Seconds())
	}
	return all
}
