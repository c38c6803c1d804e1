package join

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// An alternative is a way to have new members join.
type alternative struct {
	stanza    string
	announced bool
	sans      []string // beside the wildcard
	edit      func(*corev1.PodSpec)
	// What must become of the members' first starts: as a rule, with a replica that lags, and with a slow pull.
	usually, underLag, underPull expectation
}

type expectation string

const (
	allJoin expectation = "all join"
	// mostJoin is for a way that only narrows the race, and on a busy machine can still lose it.
	mostJoin expectation = "most join"
	someExit expectation = "some exit"
	// eitherWay is for a race that the machine's speed decides.
	eitherWay expectation = "either way"
)

func (e expectation) met(joined, of int) bool {
	switch e {
	case allJoin:
		return joined == of
	case mostJoin:
		return 2*joined >= of
	case someExit:
		return joined < of
	}
	return true
}

func withInitContainer(script string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.InitContainers = []corev1.Container{{
			Name: "init", Image: pod.Containers[0].Image, Command: []string{"sh", "-c", script},
			Env: []corev1.EnvVar{{Name: "NAMESPACE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}}},
		}}
	}
}

// untilResolves is a script that waits until a name in the pod's namespace leads to the pod.
// nslookup sends real queries, where most programs would find the pod's own name in /etc/hosts.
func untilResolves(name string) string {
	return `until nslookup -type=a ` + name + `.$NAMESPACE.svc.cluster.local. | grep -qw "$(hostname -i)"; do sleep 1; done`
}

func alternatives() map[string]alternative {
	var firstPodAddresses []string
	for i := range 1024 {
		firstPodAddresses = append(firstPodAddresses, fmt.Sprintf("10.244.%d.%d", i/256, i%256))
	}
	skipCheck := func(pod *corev1.PodSpec) {
		pod.Containers[0].Args = append(pod.Containers[0].Args, "--peer-skip-client-san-verification")
	}
	return map[string]alternative{
		"podptr":     {stanza: "podptr", usually: allJoin, underLag: allJoin, underPull: someExit},
		"announced":  {stanza: "podptr", announced: true, usually: allJoin, underLag: allJoin, underPull: allJoin},
		"nothing":    {usually: eitherWay, underLag: someExit, underPull: someExit},
		"empty init": {edit: withInitContainer("true"), usually: mostJoin, underLag: eitherWay, underPull: mostJoin},
		"own name":   {edit: withInitContainer(untilResolves("$HOSTNAME.etcd")), usually: mostJoin, underLag: eitherWay, underPull: mostJoin},
		"skip flag":  {edit: skipCheck, usually: allJoin, underLag: allJoin, underPull: allJoin},
		"ip sans":    {sans: firstPodAddresses, usually: allJoin, underLag: allJoin, underPull: allJoin},
	}
}

// TestAlternatives measures the README's table.
func TestAlternatives(t *testing.T) {
	t.Parallel()
	for name, way := range alternatives() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			way.measure(t)
		})
	}
}

// measure has the seed ask one DNS replica and the new members another. It is the seed's that comes
// to lag, which is the worst case for every way.
func (a alternative) measure(t *testing.T) {
	if a.announced {
		lab.Announce(t, rig.Namespace(t))
	}
	proxy := rig.NewAPIProxy(t, cluster, nil)
	seeds := rig.DNS(t, cluster, "seed", lab.Corefile{Podptr: a.stanza, Kubeconfig: proxy.Kubeconfig})
	joiners := rig.DNS(t, cluster, "joiners", lab.Corefile{Podptr: a.stanza})
	var slowPull bool
	etcd := startSeed(t, lab.EtcdOptions{
		Nameserver: joiners.Addr,
		SANs:       append([]string{"*.etcd." + rig.Namespace(t) + ".svc.cluster.local"}, a.sans...),
		EditPod: func(pod *corev1.PodSpec) {
			if pod.Hostname == lab.EtcdSeed {
				pod.DNSConfig.Nameservers = []string{seeds.Addr}
			}
			if a.edit != nil {
				a.edit(pod)
			}
			if slowPull {
				withSlowPull(t).EditPod(pod)
			}
		},
	}, seeds, joiners)

	measureJoins(t, etcd, "usually", 6, a.usually)
	slowPull = true
	measureJoins(t, etcd, "with a pull of 15 s", 2, a.underPull)
	slowPull = false
	proxy.Lag(3 * time.Second)
	measureJoins(t, etcd, "with a lag of 3 s", 4, a.underLag)
}

// measureJoins adds n members, one after another, and counts those that join on their first start.
func measureJoins(t *testing.T, etcd *lab.Etcd, when string, n int, want expectation) {
	var seconds []float64
	for range n {
		start := time.Now()
		result, err := etcd.Join(t.Context())
		rig.Check(t, err)
		if result.Joined {
			seconds = append(seconds, time.Since(start).Seconds())
		}
	}
	slices.Sort(seconds)
	t.Logf("%s: %s, %d of %d joined on their first start, in %.1f s", t.Name(), when, len(seconds), n, seconds)
	if !want.met(len(seconds), n) {
		t.Errorf("%s, want that %s", when, want)
	}
}

// A member that may restart, as a StatefulSet's does, joins in the end with nothing done for it.
func TestRestartsAreEnough(t *testing.T) {
	t.Parallel()
	d := rig.DNS(t, cluster, "dns", lab.Corefile{})
	restarts := onJoiners(func(pod *corev1.PodSpec) { pod.RestartPolicy = corev1.RestartPolicyOnFailure })
	etcd := startSeed(t, withNameserver(restarts, d.Addr), d)
	for range 3 {
		start := time.Now()
		result, err := etcd.Join(t.Context())
		rig.Check(t, err)
		awaitPublished(t, result.Member)
		took := time.Since(start)
		pod, err := cluster.AwaitPod(t.Context(), rig.Namespace(t), result.Member, lab.IsReady)
		rig.Check(t, err)
		t.Logf("%s: %s joined after %d crashes, in %.1f s", t.Name(), pod.Name, pod.Status.ContainerStatuses[0].RestartCount, took.Seconds())
	}
}
