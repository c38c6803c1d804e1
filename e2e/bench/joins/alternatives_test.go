package joins

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// An alternative is a way to have new members join.
type alternative struct {
	name      string
	stanza    string
	announced bool
	sans      []string // beside the wildcard
	edit      func(*corev1.PodSpec)
}

func alternatives() []alternative {
	var podAddresses []string
	for i := range 1024 {
		podAddresses = append(podAddresses, fmt.Sprintf("10.244.%d.%d", i/256, i%256))
	}
	return []alternative{
		{name: "nothing"},
		{name: "empty init", edit: rig.WithInitContainer("true")},
		{name: "own name", edit: rig.AwaitOwnAddress("$HOSTNAME.etcd." + alternativesNamespace + ".svc.cluster.local.")},
		{name: "skip flag", edit: func(pod *corev1.PodSpec) {
			pod.Containers[0].Args = append(pod.Containers[0].Args, "--peer-skip-client-san-verification")
		}},
		{name: "ip sans", sans: podAddresses},
		{name: "podptr", stanza: "podptr"},
		{name: "announced", stanza: "podptr", announced: true},
	}
}

const alternativesNamespace = "alternatives"

// BenchmarkAlternatives measures the table of docs/alternatives.md.
func BenchmarkAlternatives(b *testing.B) {
	for _, a := range alternatives() {
		b.Run(a.name+"/usually", func(b *testing.B) { a.measure(b, 6, 0, 0) })
		b.Run(a.name+"/lag of 3s", func(b *testing.B) { a.measure(b, 4, 3*time.Second, 0) })
		b.Run(a.name+"/pull of 15s", func(b *testing.B) { a.measure(b, 2, 0, 15*time.Second) })
	}
}

// measure has the seed ask one DNS replica and the new members another. It is the seed's that lags, which is
// the worst case for every way. pull is how long a second image takes, if the new members have one.
func (a alternative) measure(b *testing.B, members int, lag, pull time.Duration) {
	if a.announced {
		lab.Announce(b, alternativesNamespace)
	}
	proxy := rig.NewAPIProxy(b, cluster, nil)
	seeds := rig.DNS(b, cluster, "seed", lab.Corefile{Podptr: a.stanza, Kubeconfig: proxy.Kubeconfig})
	etcd := rig.StartEtcd(b, cluster, lab.EtcdOptions{
		Namespace:  alternativesNamespace,
		Nameserver: rig.DNS(b, cluster, "joiners", lab.Corefile{Podptr: a.stanza}).Addr,
		SANs:       append([]string{"*.etcd." + alternativesNamespace + ".svc.cluster.local"}, a.sans...),
		EditPod: func(pod *corev1.PodSpec) {
			if pod.Hostname == lab.EtcdSeed {
				pod.DNSConfig.Nameservers = []string{seeds.Addr}
			}
			if a.edit != nil {
				a.edit(pod)
			}
		},
	})
	proxy.Lag(lag)
	var joins tally
	for range members {
		var edits []func(*corev1.PodSpec)
		if pull > 0 {
			edits = append(edits, rig.WithSidecar(slowImage(b, pull)))
		}
		joins.join(b, etcd, edits...)
	}
	joins.report(b)
}

// slowImage returns a new name for the lab's busybox image, whose first pull takes delay.
func slowImage(b *testing.B, delay time.Duration) string {
	stall := sync.OnceFunc(func() { time.Sleep(delay) })
	return rig.Publish(b, lab.BusyboxImage, func(http.ResponseWriter, *http.Request) bool { stall(); return true })
}

// BenchmarkRestarts times a member that may restart, as a StatefulSet's does, until it joins without podptr.
func BenchmarkRestarts(b *testing.B) {
	const members = 3
	etcd := rig.StartEtcd(b, cluster, lab.EtcdOptions{Nameserver: rig.DNS(b, cluster, "dns", lab.Corefile{}).Addr})
	start, crashes := time.Now(), int32(0)
	for range members {
		result, err := etcd.Join(b.Context(), func(pod *corev1.PodSpec) { pod.RestartPolicy = corev1.RestartPolicyOnFailure })
		rig.Check(b, err)
		etcd.AwaitPublished(result.Member)
		pod, err := cluster.AwaitPod(b.Context(), etcd.Namespace, result.Member, lab.IsReady)
		rig.Check(b, err)
		crashes += pod.Status.ContainerStatuses[0].RestartCount
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(start).Seconds()/members, "s/member")
	b.ReportMetric(float64(crashes)/members, "crashes/member")
}
