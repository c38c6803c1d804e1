package join

import (
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// In these tests nothing is withheld: it is the kubelet that is late, for each of its reasons.

func TestTheRealRace(t *testing.T) {
	t.Parallel()
	etcd := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t)).startEtcd(t, lab.EtcdOptions{})
	for range 5 {
		etcd.MustJoin()
	}
}

func TestARealHook(t *testing.T) {
	t.Parallel()
	d, hook := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t)), rig.NewGate(t, cluster)
	joining := d.startEtcd(t, lab.EtcdOptions{}).BeginJoin(rig.WithHook(hook.Command()...))
	addr, endHook := hook.Await()
	joining.Await("the seed looked its address up", d.Upstream.Asked(addr))
	wantNoAddressYet(t, joining.Member)
	endHook()
	joining.MustSucceed()
}

// The pull lasts until the seed has had the name, which only the network's announcement can give it.
func TestARealSlowPull(t *testing.T) {
	t.Parallel()
	lab.Announce(t, rig.Namespace(t))
	d, pulled := startClusterDNS(t, &rig.Upstream{}, rig.Stanza(t)), make(chan struct{})
	image := rig.Publish(t, lab.BusyboxImage, func(http.ResponseWriter, *http.Request) bool {
		select {
		case <-pulled:
		case <-t.Context().Done():
		}
		return true
	})
	joining := d.startEtcd(t, lab.EtcdOptions{}).BeginJoin(rig.WithSidecar(image))
	rig.AwaitCount(t, probe.Waits("announced"), 1, d.replicas...)
	wantNoAddressYet(t, joining.Member)
	close(pulled)
	joining.MustSucceed()
}

func wantNoAddressYet(t *testing.T, member string) {
	t.Helper()
	pod, err := cluster.Client.CoreV1().Pods(rig.Namespace(t)).Get(t.Context(), member, metav1.GetOptions{})
	rig.Check(t, err)
	if lab.HasAddress(pod) {
		t.Fatal("the kubelet has reported the address already, so this run does not show a late one")
	}
}
