package user

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// LateAddress is a piece of a pod's spec with which the kubelet reports the address too late for CoreDNS without podptr.
const LateAddress = "late-address"

// An Etcd is a real one, whose certificate has only a wildcard, and whose members never restart.
type Etcd struct {
	*lab.Etcd
	t *testing.T
}

// StartEtcd starts the first member. Each of pasted is YAML for the members' spec, or [LateAddress]. The test must call Remove.
func StartEtcd(t *testing.T, cluster *lab.Cluster, namespace string, pasted ...string) Etcd {
	t.Helper()
	etcd, err := cluster.StartEtcd(t.Context(), lab.EtcdOptions{Namespace: namespace, EditPod: func(pod *corev1.PodSpec) {
		for _, text := range pasted {
			if text != LateAddress {
				rig.Check(t, yaml.UnmarshalStrict([]byte(text), pod))
			} else if pod.Hostname != lab.EtcdSeed {
				pod.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", "2"}}}}
			}
		}
	}})
	rig.Check(t, err)
	return Etcd{etcd, t}
}

// MustJoin adds a member, which must join at its first start.
func (e Etcd) MustJoin() {
	e.t.Helper()
	result, err := e.Join(e.t.Context())
	rig.Check(e.t, errors.Join(err, result.Err()))
}

// Remove deletes the etcd, and leaves its namespace.
func (e Etcd) Remove() {
	e.t.Helper()
	rig.Check(e.t, e.Clear())
}
