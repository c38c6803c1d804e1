package lab

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// AllPodsCIDR holds the pods of all nodes. Each has a /20 of it, and the first has [PodCIDRv4].
const AllPodsCIDR = "10.244.0.0/16"

// extraNodeSetup gives a node directories of its own where containerd and the kubelet keep their
// state, and lets it route for its pods.
const extraNodeSetup = `
mount --make-rshared /
for dir in /var/lib /var/log /run/containerd /run/netns; do
	mkdir -p $dir
	mount -t tmpfs tmpfs $dir
done
echo 1 > /proc/sys/net/ipv4/ip_forward
`

// addExtraNodes makes the namespaces of [Options.ExtraNodes], and routes between all nodes' pods
// without NAT. It must run before the first pod does, or they would inherit that pod's mounts.
func (c *Cluster) addExtraNodes(ctx context.Context) error {
	if c.options.ExtraNodes > 0 && c.options.Family != IPv4 {
		return errors.New("extra nodes need the family IPv4")
	}
	for i := 1; i <= c.options.ExtraNodes; i++ {
		n := &Node{
			Name:     fmt.Sprintf("node%d", i+1),
			IPs:      []string{fmt.Sprintf("10.99.0.%d", 11+i)},
			PodCIDRs: []string{fmt.Sprintf("10.244.%d.0/20", 16*i)},
		}
		if err := c.makeNamespaces(ctx, n); err != nil {
			return fmt.Errorf("making %s: %w", n.Name, err)
		}
		c.Nodes = append(c.Nodes, n)
	}
	return c.onEachNode(func(n *Node) error {
		var routes []string
		for _, other := range c.Nodes {
			if other != n {
				routes = append(routes, "route add "+other.PodCIDRs[0]+" via "+other.IPs[0])
			}
		}
		return n.ip(ctx, routes...)
	})
}

// makeNamespaces gives n its own mounts, and a network that is plugged into the first node's bridge.
func (c *Cluster) makeNamespaces(ctx context.Context, n *Node) (err error) {
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	if n.holder, err = c.spawn(n.Name+"-namespaces", holder); err != nil {
		return err
	}
	if _, err := n.Run(ctx, "sh", "-ec", extraNodeSetup); err != nil {
		return err
	}
	if err := ip(
		fmt.Sprintf("link add %s type veth peer name eth0 netns %d", n.Name, n.holder.Pid()),
		"link set "+n.Name+" master eth0 up",
	); err != nil {
		return err
	}
	return n.ip(ctx, "link set lo up", "link set eth0 up", "address add "+n.IPs[0]+"/24 dev eth0", "route add default via "+NodeIPv4)
}
