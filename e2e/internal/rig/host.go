package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// A Host is the network of a pod that no kubelet runs: real resolvers ask from its address, by its resolv.conf.
type Host struct{ netns, resolvConf string }

var hosts atomic.Int32

// NewHost returns a host with the IPv4 address addr, which the node must not have. The options are those of resolv.conf.
func NewHost(tb testing.TB, addr, nameserver string, options ...string) Host {
	tb.Helper()
	h := Host{fmt.Sprint("host", hosts.Add(1)), filepath.Join(tb.TempDir(), "resolv.conf")}
	resolvConf := fmt.Sprintf("nameserver %s\noptions ndots:1 %s\n", nameserver, strings.Join(options, " "))
	_, err := lab.Run(tb.Context(), "sh", "-ec", `
ip netns add $0
ip link add $0 up type veth peer name eth0 netns $0
ip route add $1 dev $0
nsenter --net=/run/netns/$0 sh -ec "ip link set eth0 up; ip address add $1 dev eth0; ip route add default via $2 dev eth0 onlink"`,
		h.netns, addr, lab.NodeIPv4)
	Check(tb, err, os.WriteFile(h.resolvConf, []byte(resolvConf), 0o600))
	return h
}

// Run runs a program on the host, and returns its output.
func (h Host) Run(ctx context.Context, command ...string) (string, error) {
	enter := []string{"--net=/run/netns/" + h.netns, "unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/resolv.conf && exec "$@"`, h.resolvConf}
	return lab.Run(ctx, "nsenter", append(enter, command...)...)
}

// Expect is nil if the resolver prints want for addr.
func (h Host) Expect(ctx context.Context, resolver lab.StubResolver, addr, want string) error {
	got, err := h.Run(ctx, resolver.Program(), addr)
	if got = strings.TrimSpace(got); err == nil && got != want {
		return fmt.Errorf("%s got %s for %s, want %s", resolver, got, addr, want)
	}
	return err
}

// DropTCP lets pods and hosts reach the nameserver at addr by UDP alone, as many network policies do.
func DropTCP(tb testing.TB, addr string) {
	tb.Helper()
	_, err := lab.Run(tb.Context(), "nft", fmt.Sprintf(
		"table ip udp-only-%[1]s { chain pods { type filter hook prerouting priority raw; iif != lo ip daddr %[1]s tcp dport 53 drop; }; }", addr))
	Check(tb, err)
}
