package diagnose

import (
	"fmt"
	"slices"

	"github.com/podptr/podptr/internal/cli/check/evidence"

	corev1 "k8s.io/api/core/v1"
)

// This file has the rules about what makes etcd's check of an address fail although names and certificates are right.

func oldRelease(e etcd, m *member) []fault {
	old := e.WithoutPTRs()
	if old == nil || m.Dialling != nil && !wouldBeRefused(m) {
		return nil
	}
	f := fault{code: codeEtcdTooOld, evidence: lines{fmt.Sprintf("%s runs etcd %s", old.Pod.Name, old.Release)},
		proof: certainIf(len(e.refused)+len(refusalsThatAre(e.Facts, evidence.Unconfirmed)) > 0),
		fix:   steps{do("Upgrade etcd to 3.2.5 or later, or put each member's own name in the certificate.")}}
	if m.Dialling != nil {
		f.proof, f.evidence = proofFor(e, m), append(f.evidence, m.Dialling.String())
	}
	return []fault{f}
}

// podptrMissing returns a fault for each known reason why no podptr holds the members' PTR queries.
func podptrMissing(e etcd) (faults []fault) {
	if !e.Any(func(m *member) bool { return needsPTR(e, m) }) {
		return nil
	}
	add := func(cause string, fix ...step) {
		faults = append(faults, fault{code: codePodptrMissing, evidence: lines{cause}, fix: fix})
	}
	for _, o := range reverseServers(e) {
		switch runs, known := o.RunsPodptr(); {
		case known && !runs:
			add(o.Pod.Name+" runs without podptr", getPodptr(e)...)
		case o.Whole != nil && e.Route.Addr.IsValid() && o.Whole.ReverseRoute(e.Route.Addr).Plugin == "kubernetes":
			add(o.Pod.Name+" has podptr, but not for the members' PTR queries", getPodptr(e)...)
		}
	}
	for _, gap := range gaps(e) {
		add(gap.Cause, gap.Fix)
	}
	return faults
}

func lateAddress(e etcd, m *member) []fault {
	why := whyAddressComesLate(m)
	if why == "" || !needsPTR(e, m) || options(e).Assume.Has(e.Service.Namespace, e.Service.Name) {
		return nil
	}
	return []fault{{code: codeLateAddress, evidence: lines{m.Pod.Name + " has no init container, and " + why}, fix: lateAddressFix(e)}}
}

// whyAddressComesLate returns what the kubelet waits for between starting etcd and reporting the
// pod's address, or "". It starts containers in their order, and reports early after an init container.
func whyAddressComesLate(m *member) string {
	containers, own := m.Pod.Spec.Containers, m.Etcd.Container
	after := containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == own.Name })+1:]
	switch {
	case len(m.Pod.Spec.InitContainers) > 0 || m.Pod.Spec.HostNetwork:
		return ""
	case own.Lifecycle != nil && own.Lifecycle.PostStart != nil:
		return "container " + own.Name + " has a postStart hook"
	case len(after) > 0:
		return "container " + after[0].Name + " is pulled and started after etcd"
	}
	return ""
}

func lateAddressFix(e etcd) steps {
	const cost = "answers for members whose address is late, at the cost of some of etcd's check; see docs/security.md."
	assume := e.Route.SetOption(e.Service.Namespace, "assume "+e.Service.Namespace+"/"+e.Service.Name)
	if !e.Any(func(m *member) bool { return len(m.Pod.Spec.InitContainers) == 0 }) {
		return append(steps{do("podptr's option assume " + cost)}, assume...)
	}
	return append(steps{
		do("Give the pods an init container, any at all, so that the address is reported before etcd starts:",
			"initContainers:\n- name: report-address\n  image: "+e.Members[0].Etcd.Container.Image+"\n  command: [etcd, --version]"),
		do("Or use podptr's option assume, which " + cost),
	}, assume...)
}
