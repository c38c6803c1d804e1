package rules

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/rig"
	"github.com/podptr/podptr/e2e/synth"

	"golang.org/x/sync/errgroup"
)

// The addresses of VMs lie among the pods', and only the upstream resolver has their names.
func TestAStuckMemberCostsNobodyAName(t *testing.T) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) { lookUpVMs(t, nil) })
	for name, path := range rig.ForwardedPaths() {
		t.Run(name, func(t *testing.T) { lookUpVMs(t, &path) })
	}
}

func lookUpVMs(t *testing.T, path *rig.Forwarder) {
	t.Parallel()
	const vm, addresses, repeats = "vm.example.net", 5, 2
	n := newTenant(t, synth.Headless("", "etcd", synth.EtcdPort))
	corefile := lab.Corefile{Podptr: rig.Stanza(t), Upstream: (&rig.Upstream{EveryPTR: vm + "."}).Start(t)}
	replicas := []*lab.CoreDNS{rig.DNS(t, cluster, "a", corefile), rig.DNS(t, cluster, "b", corefile)}
	server := rig.Balance(t, replicas...)
	// Queries to an address of this machine also come from it, so on the direct path the client is this etcd peer.
	n.create(synth.Member(n.namespace, "etcd", "peer", server), synth.Member(n.namespace, "etcd", "other", n.addr(1)), synth.Member(n.namespace, "etcd", "stuck"))
	rig.AwaitMetric(t, probe.Starting, 1, replicas...)
	if path != nil {
		server = path.Start(t, server)
	}
	resolvConf := filepath.Join(t.TempDir(), "resolv.conf")
	rig.Check(t, os.WriteFile(resolvConf, []byte("nameserver "+server+"\n"), 0o600))

	clients := []func(addr string) ([]string, error){
		func(addr string) ([]string, error) { return lab.Resolver(server).LookupAddr(t.Context(), addr) },
		func(addr string) ([]string, error) { // glibc
			out, err := lab.Run(t.Context(), "unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/resolv.conf && getent -s dns hosts "$1"`, resolvConf, addr)
			return strings.Fields(out), err
		},
	}
	var lookups errgroup.Group
	for i := range addresses * len(clients) {
		addr := fmt.Sprintf("10.250.%d.%d", n.block, 100+i)
		lookups.Go(func() error {
			for range repeats {
				if names, err := clients[i%len(clients)](addr); err != nil || !slices.Contains(names, vm) && !slices.Contains(names, vm+".") {
					return fmt.Errorf("client %d got %q for %s: %w", i%len(clients), names, addr, err)
				}
			}
			return nil
		})
	}
	rig.Check(t, lookups.Wait())
	if held := rig.Metric(t, probe.Waits("timeout"), replicas...); int(held) < addresses*len(clients) {
		t.Errorf("only %v holds ran out, so the stuck member did not matter to every lookup", held)
	}
}
