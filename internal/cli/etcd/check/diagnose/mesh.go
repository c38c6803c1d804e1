package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A mesh puts a proxy in each pod, through which peers' connections reach etcd from another address.
type mesh struct {
	sidecar string // the name of the proxy's container
	// skipInbound and skipOutbound are the annotations that take ports out of the mesh.
	skipInbound, skipOutbound string
}

var (
	istio  = mesh{"istio-proxy", "traffic.sidecar.istio.io/excludeInboundPorts", "traffic.sidecar.istio.io/excludeOutboundPorts"}
	meshes = []mesh{
		istio,
		{"linkerd-proxy", "config.linkerd.io/skip-inbound-ports", "config.linkerd.io/skip-outbound-ports"},
		{"kuma-sidecar", "traffic.kuma.io/exclude-inbound-ports", "traffic.kuma.io/exclude-outbound-ports"},
		{"consul-dataplane", "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports", "consul.hashicorp.com/transparent-proxy-exclude-outbound-ports"},
	}
)

// meshOf returns the mesh whose sidecar is in pod, or the zero mesh.
func meshOf(pod *corev1.Pod) mesh {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if i := slices.IndexFunc(meshes, func(m mesh) bool { return m.sidecar == c.Name }); i >= 0 {
			return meshes[i]
		}
	}
	return mesh{}
}

// intercepts reports whether the sidecar in pod takes connections to port, and hides their source.
func (m mesh) intercepts(pod *corev1.Pod, port string) bool {
	lists := func(annotation string) bool {
		return slices.Contains(strings.Split(strings.ReplaceAll(annotation, " ", ""), ","), port)
	}
	only, restricted := pod.Annotations["traffic.sidecar.istio.io/includeInboundPorts"]
	if m == istio && (pod.Annotations["sidecar.istio.io/interceptionMode"] == "TPROXY" || restricted && only != "*" && !lists(only)) {
		return false
	}
	return m != mesh{} && !lists(pod.Annotations[m.skipInbound])
}

// bypass says how to take port out of the mesh.
func (m mesh) bypass(port string) step {
	instruction := "Take the peer port out of the mesh, by annotating the pods"
	if m == (mesh{}) {
		m, instruction = istio, "Have peers reach etcd past the proxy. For Istio, annotate the pods"
	}
	return say(fmt.Sprintf(`%s with %s: %q and %s: %[3]q, and replace them. See "source-rewritten" in docs/troubleshooting.md.`, instruction, m.skipInbound, port, m.skipOutbound))
}

// dialledPort is the port that peers dial, which a proxy may pass on to another.
func dialledPort(e etcd, m *member) string {
	if m.PeerURL != nil && m.PeerURL.Port() != "" {
		return m.PeerURL.Port()
	}
	return strconv.Itoa(e.PeerPort(m))
}

// sidecar warns of a proxy, unless the logs tell what it does or the certificate allows for it.
func sidecar(e etcd, m *member) []fault {
	mesh, port := meshOf(m.Pod), dialledPort(e, m)
	if !asksForPTRs(e) || !mesh.intercepts(m.Pod, port) || e.state == Works || mesh == istio && acceptsFrom(e, netip.MustParseAddr("127.0.0.6")) {
		return nil
	}
	return []fault{{code: codeSourceRewritten, evidence: lines{m.Pod.Name + " has the sidecar " + mesh.sidecar}, fix: steps{mesh.bypass(port)},
		reasons: lines{"A mesh's proxy in the pod takes the peers' connections, so etcd may see its address and not theirs."}}}
}
