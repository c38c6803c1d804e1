package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
)

// awaitNames waits until d has just these names for addr, in any order and number, and returns them in its order.
func awaitNames(t *testing.T, d *lab.CoreDNS, addr string, want ...string) (names []string) {
	t.Helper()
	rig.Check(t, d.Await(t.Context(), time.Minute, func(context.Context) error {
		answer, err := probe.Client{Server: d.Addr}.Ask(probe.PTR(addr))
		names = strings.Fields(answer)
		if err == nil && !slices.Equal(slices.Compact(slices.Sorted(slices.Values(names))), slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s has the names %q, want %q", addr, names, want)
		}
		return err
	}))
	return names
}

// glibc reads the first PTR and musl the last.
func TestMemberBehindThreeServices(t *testing.T) {
	t.Parallel()
	own, discovery, clients := synth.Headless("", "app", 80), synth.Headless("", "discovery", 80), synth.Headless("", "clients", 80)
	discovery.Spec.Selector, clients.Spec.Selector = own.Spec.Selector, own.Spec.Selector
	clients.Spec.ClusterIP, clients.Spec.ClusterIPs = "", nil
	n := newTenant(t, own, discovery, clients)
	addr := n.unused(1)
	n.create(synth.Member(n.namespace, "app", "member", addr))

	dashed := strings.ReplaceAll(addr, ".", "-")
	names := []string{n.name("member", "app"), n.name(dashed, "discovery"), n.name(dashed, "clients")}
	awaitNames(t, rig.DNS(t, cluster, "stock", lab.Corefile{}), addr, names...)
	d := rig.DNS(t, cluster, "podptr", lab.Corefile{Podptr: rig.Stanza(t)})
	awaitNames(t, d, addr, names...)
	for i, server := range []string{d.Addr, rig.Forwarder{Source: cluster.NodeIP()}.Start(t, d.Addr)} {
		host := rig.NewHost(t, n.unused(2+i), server)
		rig.Check(t, host.Expect(t.Context(), lab.Glibc, addr, names[0]), host.Expect(t.Context(), lab.Musl, addr, names[0]))
	}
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
