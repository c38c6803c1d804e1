package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Addresses inside the namespaces.
const (
	NodeIPv4 = "10.99.0.1"
	NodeIPv6 = "fd00:99::1"
	// UpstreamIP is the resolver in the node's resolv.conf. It gives NXDOMAIN with an SOA for any name.
	UpstreamIP = "10.99.0.2"

	// PodCIDRv4 and PodCIDRv6 hold the pods of the first node.
	PodCIDRv4     = "10.244.0.0/20"
	PodCIDRv6     = "fd00:244::/64"
	ServiceCIDRv4 = "10.96.0.0/16"
	ServiceCIDRv6 = "fd00:96::/112"
	// KubernetesIP is the address of the Service through which pods reach the API server.
	KubernetesIP = "10.96.0.1"
	// KubeDNSIP is the address of kubeadm's kube-dns Service.
	KubeDNSIP = "10.96.0.10"
)

// runDir is on a private tmpfs, and holds all that the lab writes except logs.
const runDir = "/run/lab"

// setUpSandbox makes the new namespaces look like an empty machine.
func setUpSandbox() error {
	if err := setMounts(); err != nil {
		return err
	}
	if err := setEnvironment(); err != nil {
		return err
	}
	return setNetwork()
}

func setMounts() error {
	// The mounts came over as slaves, so sharing them, as the kubelet needs, cannot reach the host.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_SHARED); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC); err != nil {
		return err
	}
	resolvConf, err := filepath.EvalSymlinks("/etc/resolv.conf")
	if err != nil {
		return err
	}
	for _, dir := range []string{"/run", "/var/lib", "/var/log"} {
		for _, needed := range []string{Root(), cacheDir()} {
			if strings.HasPrefix(needed, dir+"/") {
				return fmt.Errorf("%s would be hidden by the cluster's own %s: move it", needed, dir)
			}
		}
		if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
			return err
		}
	}
	// No namespace covers these, and the kubelet would write to them.
	for _, dir := range []string{"/sys/fs/cgroup", "/proc/sys/vm", "/proc/sys/kernel"} {
		if err := mount(dir, dir, "", unix.MS_BIND|unix.MS_REC); err != nil {
			return err
		}
		if err := unix.MountSetattr(unix.AT_FDCWD, dir, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("making %s read-only (needs Linux 5.12): %w", dir, err)
		}
	}

	content := []byte("nameserver " + UpstreamIP + "\n")
	if strings.HasPrefix(resolvConf, "/run/") { // systemd-resolved
		return writeFile(resolvConf, content)
	}
	ours := filepath.Join(runDir, "resolv.conf")
	if err := writeFile(ours, content); err != nil {
		return err
	}
	return mount(ours, resolvConf, "", unix.MS_BIND)
}

func mount(source, target, fstype string, flags uintptr) error {
	if err := unix.Mount(source, target, fstype, flags, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

func setEnvironment() error {
	debian := debianDir()
	var libraries []string
	for _, dir := range []string{"usr/lib", "lib"} {
		found, err := filepath.Glob(filepath.Join(debian, dir, "*-linux-gnu"))
		if err != nil {
			return err
		}
		libraries = append(libraries, found...)
	}
	path := []string{Binary(""), Kubernetes134.binary("")}
	for _, dir := range []string{"usr/bin", "usr/sbin", "bin", "sbin"} {
		path = append(path, filepath.Join(debian, dir))
	}
	tmp := filepath.Join(runDir, "tmp")
	errs := []error{os.MkdirAll(tmp, 0o750)}
	for name, value := range map[string]string{
		"PATH":            strings.Join(append(path, os.Getenv("PATH")), ":"),
		"LD_LIBRARY_PATH": strings.Join(libraries, ":"),
		"TMPDIR":          tmp,
		"KUBECONFIG":      AdminKubeconfig,
		"KUBECACHEDIR":    filepath.Join(runDir, "kubectl"),
		"NO_PROXY":        "*",
		"no_proxy":        "*",
	} {
		errs = append(errs, os.Setenv(name, value))
	}
	// On a host that is itself a pod, these would point clients at the wrong cluster.
	return errors.Join(append(errs, os.Unsetenv("KUBERNETES_SERVICE_HOST"), os.Unsetenv("KUBERNETES_SERVICE_PORT"))...)
}

func setNetwork() error {
	for name, value := range map[string]string{
		"ipv4/ip_forward":              "1",
		"ipv6/conf/all/forwarding":     "1",
		"ipv6/conf/default/accept_dad": "0",
	} {
		if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); err != nil {
			return err
		}
	}
	// The bridge's only ports are those of extra nodes, so the default routes lead nowhere.
	return ip(
		"link set lo up",
		"link add eth0 address 02:00:00:00:00:01 type bridge", // a fixed address, or each new port could change it
		"link set eth0 up",
		"address add "+NodeIPv4+"/24 dev eth0",
		"address add "+UpstreamIP+"/24 dev eth0",
		"address add "+NodeIPv6+"/64 dev eth0 nodad",
		"route add 0.0.0.0/0 dev eth0",
		"route add ::/0 dev eth0",
	)
}

// ip runs commands of ip(8) on this program's network, which is the first node's.
func ip(commands ...string) error { return new(Node).ip(context.Background(), commands...) }

func (n *Node) ip(ctx context.Context, commands ...string) error {
	cmd := n.Command(ctx, "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := output(cmd)
	return err
}

var addressesGiven atomic.Uint32

// NewAddress gives the node one more address, so that several servers can each have port 53.
// It is an IPv6 address only if family is [IPv6].
func NewAddress(family Family) (string, error) {
	n := addressesGiven.Add(1)
	addr := fmt.Sprintf("10.99.%d.%d", 1+n/256, n%256)
	if family == IPv6 {
		addr = fmt.Sprintf("fd00:99::1:%x", n)
	}
	return addr, AddAddress(addr)
}

// AddAddress gives the node the address addr.
func AddAddress(addr string) error {
	parsed, err := netip.ParseAddr(addr)
	if err != nil {
		return err
	}
	command := "address replace " + addr + " dev eth0"
	if parsed.Is6() {
		// Deprecated, so that the node's own connections keep NodeIPv6 as their source.
		command += " nodad preferred_lft 0"
	}
	return ip(command)
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600) //nolint:gosec // the lab chooses every path
}
