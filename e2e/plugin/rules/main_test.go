// Package rules shows podptr's rules of waiting and answering on a real API server, whose
// EndpointSlices come from the real controller. The tests play the kubelet.
package rules

import (
	"context"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var cluster *lab.Cluster

// shortWait keeps a hold well within a forwarder's time-out of 2 s, of which the default leaves a tenth.
// The plugin's unit tests check how long holds last, on a fake clock.
const shortWait = "wait 500ms"

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Prepare: lab.ProvideResolvers})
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
	return tenantNamed(t, rig.Namespace(t), services...)
}

func tenantNamed(t *testing.T, namespace string, services ...*corev1.Service) tenant {
	n := tenant{t, namespace, blocks.Add(1)}
	rig.Check(t, cluster.CreateNamespace(t.Context(), n.namespace))
	for _, svc := range services {
		svc.Namespace = n.namespace
		rig.Check(t, synth.CreateService(t.Context(), cluster.Client, svc))
	}
	return n
}

// unused returns an address in the tenant's block, to ask about or to give to a [rig.Host].
func (n tenant) unused(host int) string { return fmt.Sprintf("10.250.%d.%d", n.block, host) }

// addr returns an address in the tenant's block, from which the test itself can ask.
func (n tenant) addr(host int) string {
	addr := n.unused(host)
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

func (n tenant) updateStatus(pod *corev1.Pod) {
	pod = pod.DeepCopy()
	pod.UID = "" // the API server has given it another
	_, err := cluster.Client.CoreV1().Pods(n.namespace).UpdateStatus(n.t.Context(), pod, metav1.UpdateOptions{})
	rig.Check(n.t, err)
}
