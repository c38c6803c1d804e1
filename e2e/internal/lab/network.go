package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/uuid"
)

const (
	// cniDir has Debian's CNI plugins and the lab's own, since containerd takes only one directory.
	cniDir = runDir + "/cni"
	// announceDir has a file for each call of [Announce].
	announceDir = runDir + "/announce"
)

const cniConfig = `{
  "cniVersion": "1.0.0",
  "name": "lab",
  "plugins": [
    {"type": "ptp", "ipam": {"type": "host-local", "ranges": [%s], "routes": [%s]}},
    {"type": "announcer", "server": %q, "ca": %q, "token": "admin", "patterns": %q}
  ]
}`

// Announce has the pod network announce addresses as Calico does, until the test ends: before a pod's
// containers start, its addresses are in the annotation cni.projectcalico.org/podIPs. That applies to
// new pods on any node, in the namespaces that match pattern, such as "db" or "*".
func Announce(tb testing.TB, pattern string) {
	tb.Helper()
	file := filepath.Join(announceDir, string(uuid.NewUUID()))
	if err := writeFile(file, []byte(pattern)); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := os.Remove(file); err != nil {
			tb.Error(err)
		}
	})
}

func installCNIPlugins() error {
	for _, dir := range []string{cniDir, announceDir} {
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return err
		}
	}
	plugins, err := filepath.Glob(debianDir() + "/usr/lib/cni/*")
	if err != nil {
		return err
	}
	for _, plugin := range append(plugins, Binary("announcer")) {
		if err := os.Symlink(plugin, filepath.Join(cniDir, filepath.Base(plugin))); err != nil {
			return err
		}
	}
	return nil
}

// networkConfig returns the node's CNI configuration.
func (n *Node) networkConfig() []byte {
	var ranges, routes []string
	for _, cidr := range n.PodCIDRs {
		everywhere := "0.0.0.0/0"
		if cidr == PodCIDRv6 {
			everywhere = "::/0"
		}
		ranges = append(ranges, fmt.Sprintf(`[{"subnet": %q}]`, cidr))
		routes = append(routes, fmt.Sprintf(`{"dst": %q}`, everywhere))
	}
	return fmt.Appendf(nil, cniConfig, strings.Join(ranges, ","), strings.Join(routes, ","), "https://"+APIServer, controlDir+"/ca.crt", announceDir)
}
