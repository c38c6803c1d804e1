package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/rig"
	"github.com/podptr/podptr/e2e/synth"
)

// awaitNames waits until d has just these names for addr, in any order, and returns them in its order.
func awaitNames(t *testing.T, d *lab.CoreDNS, addr string, want ...string) (names []string) {
	t.Helper()
	rig.Check(t, d.Await(t.Context(), time.Minute, func(context.Context) error {
		answer, err := probe.Client{Server: d.Addr}.Ask(probe.PTR(addr))
		names = strings.Fields(answer)
		if err == nil && !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s has the names %q, want %q", addr, names, want)
		}
		return err
	}))
	return names
}

// A database looks up the first name that it gets for a client, and wants the client's address back.
func TestFirstNameConfirmsForward(t *testing.T) {
	t.Parallel()
	own, second := synth.Headless("", "app", 80), synth.Headless("", "discovery", 80)
	own.Spec.PublishNotReadyAddresses, second.Spec.Selector = false, own.Spec.Selector
	n := newTenant(t, own, second)
	addr := n.addr(1)
	n.create(synth.Member(n.namespace, "app", "unready", addr))

	published := n.name(strings.ReplaceAll(addr, ".", "-"), "discovery")
	awaitNames(t, rig.DNS(t, cluster, "stock", lab.Corefile{}), addr, published)
	d := rig.DNS(t, cluster, "podptr", lab.Corefile{Podptr: rig.Stanza(t)})
	names := awaitNames(t, d, addr, published, n.name("unready", "app"))
	rig.Check(t, probe.Client{Server: d.Addr}.Expect(probe.A(names[0]), addr))
}

// After a reboot, the older member may hold the address that the younger one's status still shows.
func TestTwoMembersClaimOneAddress(t *testing.T) {
	t.Parallel()
	n := newTenant(t, synth.Headless("", "etcd", synth.EtcdPort))
	addr := n.addr(1)
	n.create(synth.Member(n.namespace, "etcd", "older", addr), synth.Member(n.namespace, "etcd", "younger", addr))
	for name, stanza := range map[string]string{"stock": "", "podptr": rig.Stanza(t)} {
		awaitNames(t, rig.DNS(t, cluster, name, lab.Corefile{Podptr: stanza}), addr, n.name("older", "etcd"), n.name("younger", "etcd"))
	}
}
