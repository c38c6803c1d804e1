package lab

import (
	"cmp"
	"errors"
	"fmt"
)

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
# Without cgroups, a kubelet that takes a pod for resized can crash.
featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
# One test's slow pull must not wait for another's.
serializeImagePulls: false
# The host's free memory and disk must not evict pods or remove images, which cannot be pulled again.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
`

// dir holds the node's configuration files.
func (n *Node) dir() string { return runDir + "/" + n.Name }

func (c *Cluster) writeNodeConfig(n *Node) error {
	dns := c.NodeIP()
	if c.options.KubeProxy {
		dns = KubeDNSIP
	}
	return errors.Join(
		writeFile(n.dir()+"/cni/lab.conflist", n.networkConfig()),
		writeFile(n.dir()+"/containerd.toml", fmt.Appendf(nil, containerdConfig, BusyboxImage, cniDir, n.dir()+"/cni")),
		writeFile(n.dir()+"/kubelet.yaml", fmt.Appendf(nil, kubeletConfig, cmp.Or(c.options.ClusterDNS, dns))),
	)
}
