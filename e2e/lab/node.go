package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeName is the name of the one node.
const NodeName = "node1"

const nodeDir = runDir + "/node"

// Cgroups are read-only here, so resource limits are not enforced, and overlayfs may be missing.
const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  disable_apparmor = true
  disable_cgroup = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true
  [plugins."io.containerd.grpc.v1.cri".containerd]
    snapshotter = "native"
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = %q
    conf_dir = %q
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
clusterDNS: [%q]
clusterDomain: cluster.local
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/volume-plugins
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
# The host's free memory and disk must not evict pods or remove images, which cannot be pulled again.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
`

const cniConfig = `{
  "cniVersion": "1.0.0",
  "name": "lab",
  "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "ranges": [%s], "routes": [%s]}}]
}`

func (c *Cluster) podCIDRs() []string {
	return map[Family][]string{IPv4: {PodCIDRv4}, IPv6: {PodCIDRv6}, DualStack: {PodCIDRv4, PodCIDRv6}}[c.options.Family]
}

func (c *Cluster) writeNodeConfig() error {
	var ranges, routes []string
	for _, cidr := range c.podCIDRs() {
		everywhere := "0.0.0.0/0"
		if cidr == PodCIDRv6 {
			everywhere = "::/0"
		}
		ranges = append(ranges, fmt.Sprintf(`[{"subnet": %q}]`, cidr))
		routes = append(routes, fmt.Sprintf(`{"dst": %q}`, everywhere))
	}
	dns := c.NodeIP()
	if c.options.KubeProxy {
		dns = KubeDNSIP
	}
	return errors.Join(
		writeFile(nodeDir+"/cni/lab.conflist", fmt.Appendf(nil, cniConfig, strings.Join(ranges, ","), strings.Join(routes, ","))),
		writeFile(nodeDir+"/containerd.toml", fmt.Appendf(nil, containerdConfig, BusyboxImage, debianDir()+"/usr/lib/cni", nodeDir+"/cni")),
		writeFile(nodeDir+"/kubelet.yaml", fmt.Appendf(nil, kubeletConfig, cmp.Or(c.options.ClusterDNS, dns))),
	)
}

func (c *Cluster) startNode(ctx context.Context) error {
	if err := c.writeNodeConfig(); err != nil {
		return err
	}
	// The scheduler can miss the change that lets a pod fit, and by default tries it again only after 5 minutes.
	if _, err := c.spawnKube("kube-scheduler", "--kubeconfig="+AdminKubeconfig, "--leader-elect=false", "--secure-port=0",
		"--pod-max-in-unschedulable-pods-duration=5s"); err != nil {
		return err
	}
	containerd, err := c.spawn("containerd", "containerd", "--config="+nodeDir+"/containerd.toml")
	if err != nil {
		return err
	}
	if err := containerd.Await(ctx, time.Minute, func(ctx context.Context) error {
		_, err := Run(ctx, "ctr", "version")
		return err
	}); err != nil {
		return err
	}
	if err := c.MakeImage(ctx, Image{Name: BusyboxImage, Entrypoint: []string{"sleep", "infinity"}}); err != nil {
		return err
	}

	nodeIPs := c.NodeIP()
	if c.options.Family == DualStack {
		nodeIPs += "," + NodeIPv6
	}
	kubelet, err := c.spawnKube("kubelet", "--config="+nodeDir+"/kubelet.yaml", "--kubeconfig="+AdminKubeconfig,
		"--hostname-override="+NodeName, "--node-ip="+nodeIPs)
	if err != nil {
		return err
	}
	if err := kubelet.Await(ctx, patience, c.nodeReady); err != nil {
		return err
	}
	if c.options.KubeProxy {
		return c.startKubeProxy(ctx)
	}
	return nil
}

func (c *Cluster) nodeReady(ctx context.Context) error {
	node, err := c.Client.CoreV1().Nodes().Get(ctx, NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("the node is not ready: %v", node.Status.Conditions)
}

func (c *Cluster) startKubeProxy(ctx context.Context) error {
	// The conntrack settings are the host's, so zero leaves them alone.
	proxy, err := c.spawnKube("kube-proxy", "--kubeconfig="+AdminKubeconfig, "--hostname-override="+NodeName,
		"--proxy-mode=nftables", "--cluster-cidr="+strings.Join(c.podCIDRs(), ","),
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
	if err != nil {
		return err
	}
	return proxy.Await(ctx, patience, func(ctx context.Context) error {
		rules, err := Run(ctx, "nft", "list", "ruleset")
		if err == nil && !strings.Contains(rules, "default/kubernetes") {
			return errors.New("no rule for the kubernetes Service")
		}
		return err
	})
}
