package rig

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// Balance returns an address that stands for replicas, as the kube-dns Service does: the client's
// own address is kept. Each new socket goes to the next replica in turn.
func Balance(tb testing.TB, replicas ...*lab.CoreDNS) string {
	tb.Helper()
	addr := NewAddress(tb)
	Check(tb, Rebalance(tb, addr, replicas...))
	return addr
}

// Rebalance sends the new sockets of an address from [Balance] to other replicas.
func Rebalance(tb testing.TB, addr string, replicas ...*lab.CoreDNS) error {
	tb.Helper()
	var turns []string
	for i, d := range replicas {
		turns = append(turns, fmt.Sprint(i, " : ", d.Addr))
	}
	_, err := lab.Run(tb.Context(), "nft", fmt.Sprintf(`add table ip balance-%[1]s
flush table ip balance-%[1]s
table ip balance-%[1]s {
	chain replicas { ip daddr %[1]s dnat to numgen inc mod %[2]d map { %[3]s }; }
	chain pods { type nat hook prerouting priority -100; jump replicas; }
	chain node { type nat hook output priority -100; jump replicas; }
}`, addr, len(replicas), strings.Join(turns, ", ")))
	return err
}

// TunnelAddress is what an overlay network gives a node: an address among the pods', which no pod's status shows.
const TunnelAddress = "10.244.255.1"

// A Forwarder is a resolver between the pods and podptr.
type Forwarder struct {
	// Source is the address from which it asks.
	Source string
	// Before115 has it behave like CoreDNS up to 1.14.6, which tries for longer and does not cache its own failure.
	Before115 bool
	// ClusterDNS has it ask over its client's protocol, as the server block for a forwarded zone does.
	// Otherwise it always uses TCP, as NodeLocal DNSCache does.
	ClusterDNS bool
}

// Start has f pass every query on to server, and returns its address.
func (f Forwarder) Start(tb testing.TB, server string) string {
	tb.Helper()
	var cache, forward string
	if f.Before115 {
		cache, forward = "servfail 0", "max_connect_attempts 0\n"
	}
	if !f.ClusterDNS {
		forward += "force_tcp"
	}
	addr := NewAddress(tb)
	Check(tb, lab.AddAddress(f.Source))
	Serve(tb, "forwarder", addr, fmt.Sprintf(`.:53 {
    bind %s
    errors
    cache 30 {
        %s
    }
    forward . %s {
        source_address %s
        %s
    }
}`, addr, cache, server, f.Source, forward))
	return addr
}

// ForwardedPaths are the ways from a pod to podptr that are not direct, by name.
func ForwardedPaths() map[string]Forwarder {
	return map[string]Forwarder{
		"node 1.15":   {Source: lab.NodeIPv4},
		"node 1.14":   {Source: lab.NodeIPv4, Before115: true},
		"tunnel 1.15": {Source: TunnelAddress},
		"tunnel 1.14": {Source: TunnelAddress, Before115: true},
		"zone":        {Source: ClusterDNSPod, ClusterDNS: true},
	}
}

// ClusterDNSPod is the address of the pod that [CreateClusterDNSPod] makes.
const ClusterDNSPod = "10.244.255.2"

// CreateClusterDNSPod makes the pod in kube-system from which a forwarded zone's queries come.
func CreateClusterDNSPod(ctx context.Context, cluster *lab.Cluster) error {
	return synth.Create(ctx, cluster.Client, fixture.Pod("kube-system", "cluster-dns", ClusterDNSPod))
}
