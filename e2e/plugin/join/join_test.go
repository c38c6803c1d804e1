// Package join shows real etcd members joining on their first start with podptr, and being refused
// without it. A [rig.Late] decides when DNS learns a member's address, except in kubelet_test.go.
// Unless a test says otherwise, their peer certificate has only a wildcard.
package join

import (
	"context"
	"flag"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/scenario"
)

var (
	cluster *lab.Cluster
	older   = []lab.EtcdVersion{lab.Etcd32, lab.Etcd34, lab.Etcd35, lab.Etcd36}
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Etcd: older})
	cluster = lab.Must(lab.Start(context.Background(), lab.Options{Node: true}))
	lab.Must(0, rig.CreateClusterDNSPod(context.Background(), cluster))
	lab.Must(0, flag.Set("test.parallel", "6")) // joins mostly wait for the kubelet
	m.Run()
}

func TestEachEtcdRelease(t *testing.T) {
	t.Parallel()
	for _, version := range append(older, lab.Etcd37) {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			scenario.LateJoin(t, cluster, lab.EtcdOptions{Version: version})
		})
	}
}

// coreos/etcd-operator sets only an annotation that Kubernetes now ignores, and its pods are not
// ready until they have joined, so stock DNS never names a new member.
func TestOldAnnotation(t *testing.T) {
	t.Parallel()
	scenario.LateJoin(t, cluster, lab.EtcdOptions{
		EditService: func(service *corev1.Service) {
			service.Spec.PublishNotReadyAddresses = false
			service.Annotations = map[string]string{"service.alpha.kubernetes.io/tolerate-unready-endpoints": "true"}
		},
		EditPod: func(pod *corev1.PodSpec) {
			if pod.Hostname != lab.EtcdSeed {
				pod.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.org/never"}}
			}
		},
	})
}

func TestStatefulSet(t *testing.T) {
	t.Parallel()
	t.Run("published", func(t *testing.T) {
		t.Parallel()
		scenario.StatefulSet(t, cluster, "podptr", lab.EtcdOptions{})
	})
	t.Run("addresses all", func(t *testing.T) {
		t.Parallel()
		scenario.StatefulSet(t, cluster, "podptr {\n addresses all\n}", lab.EtcdOptions{
			EditService: func(service *corev1.Service) { service.Spec.PublishNotReadyAddresses = false },
		})
	})
}
