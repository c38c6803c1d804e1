package check

import (
	"fmt"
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
	instruction := "Take the peer port out of the mesh, by annotating the pods with:"
	if m == (mesh{}) {
		m, instruction = istio, "Have peers reach etcd past the proxy. For Istio, annotate the pods with:"
	}
	return do(instruction, fmt.Sprintf("%s: %q", m.skipInbound, port), fmt.Sprintf("%s: %q", m.skipOutbound, port))
}

// dialledPort is the port that peers dial, which a proxy may pass on to another.
func (in *inquiry) dialledPort(m *member) string {
	if len(m.dialled) > 0 && m.dialled[0].Port() != "" {
		return m.dialled[0].Port()
	}
	return strconv.Itoa(in.peerPort(m))
}

// diagnoseSidecar warns of a proxy, unless the logs tell what it does or the certificate allows for it.
func (d *diagnosis) diagnoseSidecar(m *member) {
	mesh, port := meshOf(m.pod), d.dialledPort(m)
	if !mesh.intercepts(m.pod, port) || d.seenWorking() || mesh == istio && d.acceptsFrom(istioIPv4) {
		return
	}
	evidence := m.pod.Name + " has the sidecar " + mesh.sidecar
	if seen := d.find(codeSourceRewritten, severityError); seen != nil {
		seen.merge(fault{evidence: []string{evidence}})
		return
	}
	d.add(newFault(codeSourceRewritten, severityWarning,
		"A mesh's proxy in the pod takes the peers' connections, so etcd may see its address and not theirs.", mesh.bypass(port)), m, evidence)
}
