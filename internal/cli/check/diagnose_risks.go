package check

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// diagnoseRisks reports what makes etcd's check of an address fail although names and certificates are right.
func (d *diagnosis) diagnoseRisks() {
	if !d.checksAddresses() {
		return
	}
	if old := d.withoutPTRs(); old != nil {
		d.diagnoseOldRelease(old)
		return
	}
	for _, s := range d.reverseServers() {
		if d.lacksPodptr(s) {
			evidence := s.name + " runs without podptr"
			if s.podptr == podptrPresent {
				evidence = s.name + " has podptr, but not for the members' PTR queries"
			}
			d.add(podptrMissing(severityWarning), nil, evidence)
		}
	}
	for _, m := range d.members {
		d.diagnoseSidecar(m)
		if why := whyAddressComesLate(m); why != "" && !d.assumed() {
			d.add(newFault(codeLateAddress, severityWarning,
				"The kubelet reports a pod's address only when all its containers have started, so a new member can be refused although podptr runs.",
				d.lateAddressFix()...), m, m.pod.Name+" has no init container, and "+why)
		}
	}
}

func (d *diagnosis) diagnoseOldRelease(old *member) {
	f := newFault(codeEtcdTooOld, severityError, "etcd before 3.2.5 asks for no PTR, so no wildcard SAN matches, and podptr cannot help.",
		do("Upgrade etcd to 3.2.5 or later, or put each member's own name in the certificate."))
	evidence := fmt.Sprintf("%s runs etcd %s", old.pod.Name, old.release)
	for _, m := range d.members {
		if m.dialling == nil {
			f.severity = errorIf(len(d.current.refusals)+len(d.unconfirmed.refusals) > 0)
			d.add(f, m, evidence)
		} else if f.severity = severityError; m.refused() {
			d.add(f, m, evidence, m.dialling.describe())
		}
	}
}

func podptrMissing(s severity) fault {
	return newFault(codePodptrMissing, s,
		"A new member connects before the kubelet reports its address. Without podptr it has no PTR then, is refused, and exits.",
		do("Install podptr, from an image that you have built:", installCommand))
}

// lacksPodptr reports whether s is known to answer the members' PTR queries without podptr.
func (d *diagnosis) lacksPodptr(s *server) bool {
	route, _ := d.reverseRoute(s)
	return s.podptr == podptrAbsent || route.Plugin == "kubernetes" || !s.options().Admits(d.service.Namespace, d.service.Name)
}

// whyAddressComesLate returns what the kubelet waits for between starting etcd and reporting the
// pod's address, or "". It starts containers in their order, and reports early after an init container.
func whyAddressComesLate(m *member) string {
	containers, etcd := m.pod.Spec.Containers, m.etcd.Container
	after := containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == etcd.Name })+1:]
	switch {
	case len(m.pod.Spec.InitContainers) > 0 || m.pod.Spec.HostNetwork:
		return ""
	case etcd.Lifecycle != nil && etcd.Lifecycle.PostStart != nil:
		return "container " + etcd.Name + " has a postStart hook"
	case len(after) > 0:
		return "container " + after[0].Name + " is pulled and started after etcd"
	}
	return ""
}

// assumed reports whether podptr answers for this Service's members before their addresses are reported.
func (d *diagnosis) assumed() bool {
	servers := d.reverseServers()
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(s *server) bool { return !s.options().Assume.Has(d.service.Namespace, d.service.Name) })
}

func (d *diagnosis) lateAddressFix() []step {
	assume := "assume " + d.service.Namespace + "/" + d.service.Name
	if !d.anyMember(func(m *member) bool { return len(m.pod.Spec.InitContainers) == 0 }) {
		return []step{d.setOption("At the cost of some of etcd's check (see docs/security.md), ", assume)}
	}
	etcd := d.members[0].etcd.Container
	return []step{
		do("Give the pods an init container, any at all, so that the address is reported before etcd starts:",
			"initContainers:\n- name: report-address\n  image: "+etcd.Image+"\n  command: [etcd, --version]"),
		d.setOption("Or, at the cost of some of etcd's check (see docs/security.md), ", assume),
	}
}
