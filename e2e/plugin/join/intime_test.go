package join

import (
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// joinInTime starts members until n have joined, for a test that comes near the limit of its path. A busy machine
// can push a member past that limit, so a refusal is excused if its address was seen to be reported too late.
// Any other refusal fails the test. upstream must be that of d.
func (d clusterDNS) joinInTime(t *testing.T, upstream *rig.Upstream, options lab.EtcdOptions, n int) {
	const excuses = 10
	reportOf := watchReports(t)
	etcd := startSeed(t, withNameserver(options, d.addr), d.replicas...)

	var joined, tried int
	for ; joined < n && tried < n+excuses; tried++ {
		result, err := etcd.Join(t.Context())
		rig.Check(t, err)
		if result.Err() == nil {
			joined++
			continue
		}
		report, reported := reportOf(result.Member)
		late := report.at.Sub(upstream.FirstAsked(report.addr))
		if len(result.Refusals) == 0 || reported && late < d.limit-limitMargin {
			t.Fatalf("with its address %s late: %v", late, result.Err())
		}
		t.Logf("%s was refused, but its address was not reported in time", result.Member)
	}
	t.Logf("%s: %d of %d joined on their first start", t.Name(), joined, tried)
	if joined < n {
		t.Errorf("want %d joins", n)
	}
	d.demandHolds(t)
}

// limitMargin is for a replica, which hears of a report and starts a hold at other moments than the test sees.
const limitMargin = 250 * time.Millisecond

// A report is a pod's first status with an address.
type report struct {
	addr string
	at   time.Time
}

// watchReports returns a function that gives the report of a pod in the test's namespace, if there has been one.
func watchReports(t *testing.T) func(pod string) (report, bool) {
	watch, err := cluster.Client.CoreV1().Pods(rig.Namespace(t)).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	rig.Check(t, err)
	var (
		mu      sync.Mutex
		reports = map[string]report{}
	)
	go func() {
		for event := range watch.ResultChan() {
			mu.Lock()
			if pod, ok := event.Object.(*corev1.Pod); ok && lab.HasAddress(pod) && reports[pod.Name].addr == "" {
				reports[pod.Name] = report{pod.Status.PodIP, time.Now()}
			}
			mu.Unlock()
		}
	}()
	return func(pod string) (report, bool) {
		mu.Lock()
		defer mu.Unlock()
		r, ok := reports[pod]
		return r, ok
	}
}
