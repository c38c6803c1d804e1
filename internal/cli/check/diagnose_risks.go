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
	for _, f := range d.withoutHelp(severityWarning) {
		d.add(f, nil, f.evidence...)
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

// withoutHelp returns a fault for each known reason why no podptr holds the members' PTR queries.
func (d *diagnosis) withoutHelp(level severity) (faults []fault) {
	const race = "A new member connects before the kubelet reports its address. Without podptr it has no PTR then, is refused, and exits."
	add := func(evidence string, fix ...step) {
		f := newFault(codePodptrMissing, level, race, fix...)
		f.evidence = []string{evidence}
		faults = append(faults, f)
	}
	for _, o := range d.reverseServers() {
		switch runs, known := o.RunsPodptr(); {
		case known && !runs:
			add(o.Pod.Name+" runs without podptr", d.getPodptr()...)
		case o.Whole != nil && d.route.Addr.IsValid() && o.Whole.ReverseRoute(d.route.Addr).Plugin == "kubernetes":
			add(o.Pod.Name+" has podptr, but not for the members' PTR queries", d.getPodptr()...)
		}
	}
	for _, gap := range d.gaps() {
		add(gap.Cause, gap.Fix)
	}
	return faults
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
	return d.options().Assume.Has(d.service.Namespace, d.service.Name)
}

func (d *diagnosis) lateAddressFix() []step {
	const cost = "answers for members whose address is late, at the cost of some of etcd's check; see docs/security.md."
	assume := d.route.SetOption(d.service.Namespace, "assume "+d.service.Namespace+"/"+d.service.Name)
	if !d.anyMember(func(m *member) bool { return len(m.pod.Spec.InitContainers) == 0 }) {
		return append([]step{do("podptr's option assume " + cost)}, assume...)
	}
	return append([]step{
		do("Give the pods an init container, any at all, so that the address is reported before etcd starts:",
			"initContainers:\n- name: report-address\n  image: "+d.members[0].etcd.Container.Image+"\n  command: [etcd, --version]"),
		do("Or use podptr's option assume, which " + cost),
	}, assume...)
}
