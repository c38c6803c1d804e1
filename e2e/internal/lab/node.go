package lab

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeName is the name of the first node, which shares this program's network and mounts.
const NodeName = "node1"

// Node is a containerd, a kubelet and perhaps a kube-proxy.
type Node struct {
	Name string
	// IPs and PodCIDRs have one entry for each of the cluster's families.
	IPs, PodCIDRs []string

	// holder keeps an extra node's namespaces alive. The first node has none.
	holder *Process
}

// Command returns a command that runs in the node's network and mounts.
func (n *Node) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if n.holder == nil {
		return exec.CommandContext(ctx, program, args...)
	}
	enter := []string{"--net", "--mount", "--target", strconv.Itoa(n.holder.Pid()), program}
	return exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
}

// Run is the function [Run], on the node.
func (n *Node) Run(ctx context.Context, program string, args ...string) (string, error) {
	return output(n.Command(ctx, program, args...))
}

func firstNode(family Family) *Node {
	switch family {
	case IPv6:
		return &Node{Name: NodeName, IPs: []string{NodeIPv6}, PodCIDRs: []string{PodCIDRv6}}
	case DualStack:
		return &Node{Name: NodeName, IPs: []string{NodeIPv4, NodeIPv6}, PodCIDRs: []string{PodCIDRv4, PodCIDRv6}}
	}
	return &Node{Name: NodeName, IPs: []string{NodeIPv4}, PodCIDRs: []string{PodCIDRv4}}
}

// onEachNode runs do for all nodes at once.
func (c *Cluster) onEachNode(do func(*Node) error) error {
	var group errgroup.Group
	for _, n := range c.Nodes {
		group.Go(func() error { return do(n) })
	}
	return group.Wait()
}

// spawnOn starts a component of a node, with a log such as node1-kubelet.log.
func (c *Cluster) spawnOn(n *Node, name, binary string, args ...string) (*Process, error) {
	return c.spawn(n.Name+"-"+name, n.Command(context.Background(), binary, args...))
}

func (c *Cluster) startNodes(ctx context.Context) error {
	c.Nodes = []*Node{firstNode(c.options.Family)}
	if err := installCNIPlugins(); err != nil {
		return err
	}
	if err := c.addExtraNodes(ctx); err != nil {
		return err
	}
	// The scheduler can miss the change that lets a pod fit, and by default tries it again only after 5 minutes.
	if _, err := c.spawnKube("kube-scheduler", "--kubeconfig="+AdminKubeconfig, "--leader-elect=false", "--secure-port=0",
		"--pod-max-in-unschedulable-pods-duration=5s"); err != nil {
		return err
	}
	if err := c.onEachNode(func(n *Node) error { return c.startContainerd(ctx, n) }); err != nil {
		return err
	}
	if err := c.MakeImage(ctx, Image{Name: BusyboxImage, Entrypoint: []string{"sleep", "infinity"}}); err != nil {
		return err
	}
	return c.onEachNode(func(n *Node) error {
		if err := c.startKubelet(ctx, n); err != nil || !c.options.KubeProxy {
			return err
		}
		return c.startKubeProxy(ctx, n)
	})
}

func (c *Cluster) startContainerd(ctx context.Context, n *Node) error {
	if err := c.writeNodeConfig(n); err != nil {
		return err
	}
	containerd, err := c.spawnOn(n, "containerd", "containerd", "--config="+n.dir()+"/containerd.toml")
	if err != nil {
		return err
	}
	return containerd.Await(ctx, time.Minute, func(ctx context.Context) error {
		_, err := n.Run(ctx, "ctr", "version")
		return err
	})
}

func (c *Cluster) startKubelet(ctx context.Context, n *Node) error {
	kubelet, err := c.spawnOn(n, "kubelet", c.options.Kubernetes.binary("kubelet"), "--config="+n.dir()+"/kubelet.yaml",
		"--kubeconfig="+AdminKubeconfig, "--hostname-override="+n.Name, "--node-ip="+strings.Join(n.IPs, ","))
	if err != nil {
		return err
	}
	return kubelet.Await(ctx, waitLimit, func(ctx context.Context) error {
		node, err := c.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
				return nil
			}
		}
		return fmt.Errorf("the node is not ready: %v", node.Status.Conditions)
	})
}

func (c *Cluster) startKubeProxy(ctx context.Context, n *Node) error {
	clusterCIDRs := strings.Join(n.PodCIDRs, ",")
	if len(c.Nodes) > 1 {
		clusterCIDRs = AllPodsCIDR
	}
	// The conntrack settings are the host's, so zero leaves them alone.
	proxy, err := c.spawnOn(n, "kube-proxy", c.options.Kubernetes.binary("kube-proxy"), "--kubeconfig="+AdminKubeconfig,
		"--hostname-override="+n.Name, "--proxy-mode=nftables", "--cluster-cidr="+clusterCIDRs,
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
	if err != nil {
		return err
	}
	return proxy.Await(ctx, waitLimit, func(ctx context.Context) error {
		rules, err := n.Run(ctx, "nft", "list", "ruleset")
		if err == nil && !strings.Contains(rules, "default/kubernetes") {
			return errors.New("no rule for the kubernetes Service")
		}
		return err
	})
}
