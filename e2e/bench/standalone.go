package main

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/podptr/podptr/deploy/direct"
	"github.com/podptr/podptr/deploy/standalone"
	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"
)

// standalones compares the CPU for a pod's queries through each kind of standalone with that through
// a CoreDNS that only forwards. All have one upstream, cluster DNS without podptr, whose CPU does not count.
func (b *bench) standalones(ctx context.Context) error {
	directOnly, directErr := direct.Files.ReadFile("Corefile")
	forwarding, forwardingErr := standalone.Files.ReadFile("Corefile.cluster-dns")
	client := synth.Workload(1).Addr(0)
	if err := errors.Join(directErr, forwardingErr, lab.AddAddress(client)); err != nil {
		return err
	}
	upstream, err := b.StartDNS(ctx, "cluster-dns", lab.Corefile{})
	if err != nil {
		return err
	}
	defer upstream.Kill()

	var compared []variant
	var servers []*lab.CoreDNS
	for _, kind := range []struct{ name, corefile string }{
		{"without", strings.ReplaceAll(string(directOnly), "import podptr", "")},
		{"direct", string(directOnly)},
		{"forward", string(forwarding)},
	} {
		addr, err := lab.NewAddress(lab.IPv4)
		if err != nil {
			return err
		}
		d, err := startStandalone(ctx, kind.name, kind.corefile, addr, upstream.Addr)
		if err != nil {
			return err
		}
		defer d.Kill()
		if err := errors.Join(expectMember(d, 0), expectNames(d, 20)); err != nil {
			return err
		}
		compared, servers = append(compared, variant{name: kind.name}), append(servers, d)
	}
	return b.compareLoads(ctx, compared, servers, "-a", client)
}

// startStandalone runs a Corefile of deploy/ as a process on the node, and waits until podptr has synced.
func startStandalone(ctx context.Context, name, corefile, addr, upstream string, env ...string) (*lab.CoreDNS, error) {
	kubeconfig := "kubeconfig " + lab.AdminKubeconfig + "\n"
	d, err := lab.StartCoreDNS(ctx, name, strings.NewReplacer(
		"podptr cluster.local\n", "podptr cluster.local {\n"+kubeconfig+"startup_timeout 5m\n}\n",
		"ttl 30\n", "ttl 30\n"+kubeconfig,
		"errors\n", "errors\nbind "+addr+"\n",
		"health {", "health "+net.JoinHostPort(addr, "8080")+" {",
		"    ready\n", "ready "+net.JoinHostPort(addr, "8181")+probe.Pprof(addr),
		":9153", net.JoinHostPort(addr, "9153"),
		"/etc/resolv.conf", upstream,
		standalone.ExampleClusterDNS, upstream,
	).Replace(corefile), env...)
	if err != nil {
		return nil, err
	}
	d.Addr = addr
	return d, probe.AwaitReady(ctx, d)
}
