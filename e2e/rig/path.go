package rig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/lab"
)

// Balance returns an address that stands for replicas, as the kube-dns Service does: the asker's
// own address is kept. Each new socket goes to the next replica in turn.
func Balance(t *testing.T, replicas ...*lab.CoreDNS) string {
	t.Helper()
	var turns []string
	for i, d := range replicas {
		turns = append(turns, fmt.Sprint(i, " : ", d.Addr))
	}
	addr := NewAddress(t)
	_, err := lab.Run(t.Context(), "nft", fmt.Sprintf(`table ip balance-%[1]s {
	chain replicas { ip daddr %[1]s dnat to numgen inc mod %[2]d map { %[3]s }; }
	chain pods { type nat hook prerouting priority -100; jump replicas; }
	chain node { type nat hook output priority -100; jump replicas; }
}`, addr, len(replicas), strings.Join(turns, ", ")))
	Check(t, err)
	return addr
}

// Forwarder returns the address of a resolver with the cache and forwarding of NodeLocal DNSCache.
// It asks server from the address source. That makes it a node cache if source is a node's address.
func Forwarder(t *testing.T, server, source string) string {
	t.Helper()
	addr := NewAddress(t)
	Serve(t, "forwarder", addr, fmt.Sprintf(`.:53 {
    bind %s
    errors
    cache 30
    forward . %s {
        force_tcp
        source_address %s
    }
}`, addr, server, source))
	return addr
}
