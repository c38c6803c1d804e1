// Package rules shows podptr's rules of waiting and answering on a real API server, whose
// EndpointSlices come from the real controller. The tests play the kubelet.
package rules

import (
	"context"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/rig"
	"github.com/podptr/podptr/e2e/synth"

	corev1 "k8s.io/api/core/v1"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{})
	cluster = lab.Must(lab.Start(context.Background(), lab.Options{Controllers: true}))
	lab.Must(0, rig.CreateClusterDNSPod(context.Background(), cluster))
	lab.Must(0, flag.Set("test.parallel", "8")) // the tests mostly wait
	m.Run()
}

// tenant is one test's namespace, and its block of the pod network.
type tenant struct {
	t         *testing.T
	namespace string
	block     int32
}

var blocks atomic.Int32

func newTenant(t *testing.T, services ...*corev1.Service) tenant {
	n := tenant{t, rig.Namespace(t), blocks.Add(1)}
	rig.Check(t, cluster.CreateNamespace(t.Context(), n.namespace))
	for _, svc := range services {
		svc.Namespace = n.namespace
		rig.Check(t, synth.CreateService(t.Context(), cluster.Client, svc))
	}
	return n
}

// addr returns an address in the tenant's block, from which the test can ask too.
func (n tenant) addr(host int) string {
	addr := fmt.Sprintf("10.250.%d.%d", n.block, host)
	rig.Check(n.t, lab.AddAddress(addr))
	return addr
}

func (n tenant) name(member, service string) string {
	return fmt.Sprintf("%s.%s.%s.svc.cluster.local.", member, service, n.namespace)
}

func (n tenant) create(pods ...*corev1.Pod) {
	for _, pod := range pods {
		rig.Check(n.t, synth.Create(n.t.Context(), cluster.Client, pod))
	}
}
