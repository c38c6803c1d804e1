package join

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
)

// These tests show that podptr's holds leave a peer on a VM the time to join. Each also runs without podptr.

// withAndWithout runs test with podptr's stanza, which has the options, and with none.
func withAndWithout(t *testing.T, test func(t *testing.T, stanza string), options ...string) {
	t.Parallel()
	t.Run("podptr", func(t *testing.T) { t.Parallel(); test(t, rig.Stanza(t, options...)) })
	t.Run("stock", func(t *testing.T) { t.Parallel(); test(t, "") })
}

// addStuckMembers gives an etcd's Service members that never get an address.
func (d clusterDNS) addStuckMembers(t *testing.T, etcd *rig.Etcd, podptr bool, names ...string) {
	for _, name := range names {
		rig.Check(t, synth.Create(t.Context(), cluster.Client, synth.Member(etcd.Namespace, lab.EtcdService, name)))
	}
	if podptr {
		rig.AwaitMetric(t, probe.Starting, float64(len(names)), d.replicas...)
	}
}

// The seed finds no PTR, and then resolves the certificate's names in order: the stuck member's before the VM's.
// With the default wait, the PTR's holds leave 1 s for all of those, so no name may be held.
// BenchmarkPeerOnAVM has this case with the default.
func TestVMWithoutAPTRAndWithExactNames(t *testing.T) {
	withAndWithout(t, func(t *testing.T, stanza string) {
		d := startClusterDNS(t, &rig.Upstream{}, stanza)
		etcd := d.startEtcd(t, rig.OnAVMWithExactNames(t, cluster, "stuck"))
		d.addStuckMembers(t, etcd, stanza != "", "stuck")

		etcd.MustJoin()
		if stanza == "" {
			return
		}
		rig.AwaitCount(t, probe.Waits("timeout"), 1, d.replicas...)
		if held := rig.Metric(t, probe.NameWaits("timeout"), d.replicas...); held > 0 {
			t.Errorf("%v queries for the stuck member's name were held", held)
		}
		warning := "No pod reported the address " + rig.VMSource(cluster) + " within 500ms of a lookup by etcd pod " + etcd.Namespace + "/" + lab.EtcdSeed
		if log := d.replicas[0].Output() + d.replicas[1].Output(); !strings.Contains(log, warning) {
			t.Errorf("no replica has logged %q:\n%s", warning, log)
		}
	}, shortWait)
}

// Only the VM's PTR matches its certificate, so the seed must get that before its resolver gives up.
func TestVMWithAPTRAndAShortTimeout(t *testing.T) {
	t.Parallel()
	for name, stuck := range map[string][]string{"nobody starting": nil, "stuck": {"stuck"}} {
		t.Run(name, func(t *testing.T) {
			withAndWithout(t, func(t *testing.T, stanza string) {
				options := rig.OnAVM(t)
				moveToVM := options.EditPod
				options.EditPod = func(pod *corev1.PodSpec) {
					moveToVM(pod)
					pod.DNSConfig.Options = append(pod.DNSConfig.Options, corev1.PodDNSConfigOption{Name: "timeout", Value: new("2")})
				}
				d := startClusterDNS(t, &rig.Upstream{EveryPTR: "vm.example.net."}, stanza)
				// A replica does not hold the resolver's second try, so that makes up for a first reply that a busy machine sends late.
				d.addr = d.replicas[0].Addr
				etcd := d.startEtcd(t, options)
				d.addStuckMembers(t, etcd, stanza != "", stuck...)

				etcd.MustJoin()
				if stanza != "" {
					rig.AwaitCount(t, probe.Held, 1, d.replicas...)
				}
			})
		})
	}
}
