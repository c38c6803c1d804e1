package diagnose

import (
	"slices"

	dnshealth "github.com/podptr/podptr/internal/cli/health"
)

// This file has the rules about whether each member's lookups reach DNS at all, and podptr in particular.

// withoutDNS reports a member at whose nameserver nothing answers. etcd lives on its open connections until one breaks.
func withoutDNS(e etcd, m *member) []fault {
	if m.Coverage.State != dnshealth.NoDNS || !needsDNS(e) {
		return nil
	}
	return []fault{{code: codeDNSUnreachable, proof: certain, harmsNow: !e.isDown(m), evidence: lines{m.Pod.Name + ": " + m.Coverage.Why}, fix: m.Coverage.Fix,
		reasons: lines{"A member has no nameserver, so it can neither dial a peer nor accept one."}}}
}

func isCovered(m *member) bool { return m.Coverage.State == dnshealth.Covered }

// podptrMissing returns a fault for each known reason why no podptr holds the PTR queries of those who ask one nameserver.
func podptrMissing(e etcd) (faults []fault) {
	if !e.Any(func(m *member) bool { return needsPTR(e, m) }) || e.Askers[0].Coverage.State == dnshealth.NoDNS {
		return nil
	}
	if faults = uncoveredAskers(e); faults != nil {
		return faults
	}
	add := func(cause string, fix ...step) {
		faults = append(faults, fault{code: codePodptrMissing, evidence: lines{cause}, fix: fix})
	}
	for _, o := range reverseServers(e) {
		switch runs, known := o.RunsPodptr(); {
		case known && !runs:
			add(o.Pod.Name+" runs without podptr", getPodptr(e)...)
		case o.Expanded != nil && e.Route.Addr.IsValid() && o.Expanded.ReverseMatch(e.Route.Addr).Plugin == "kubernetes":
			add(o.Pod.Name+" has podptr, but not for the members' PTR queries", getPodptr(e)...)
		}
	}
	for _, p := range podptrProblems(e) {
		add(p.Cause, p.Fix...)
	}
	return faults
}

// uncoveredAskers names the members that bypass a podptr which the others ask, or which is there for them.
func uncoveredAskers(e etcd) (faults []fault) {
	// A server outside the cluster may pass queries on to podptr. Only a refusal suggests that it does not.
	if e.StandIn && len(e.Refusals) == 0 {
		return nil
	}
	model := e.Find(isCovered)
	for _, m := range e.Askers {
		f := fault{code: codePodptrMissing, evidence: lines{m.Pod.Name + " does not ask podptr: " + m.Coverage.Why}, fix: m.Coverage.Fix,
			reasons: lines{"A member that does not ask podptr can refuse a new peer whose address the kubelet has not reported yet."}}
		switch state := m.Coverage.State; {
		case slices.Contains([]dnshealth.CoverageState{dnshealth.ToReplace, dnshealth.NamespaceNotSelected, dnshealth.MeshCapturesDNS}, state):
		case state != dnshealth.NotCovered && state != dnshealth.OwnDNSSettings:
			continue
		case model != nil:
			f.fix = steps{say("Give " + m.Pod.Name + " the dnsPolicy and dnsConfig of " + model.Pod.Name + ", which asks podptr, and replace the pod.")}
		case !e.StandIn:
			continue // no member asks podptr, so the server is what needs to change
		}
		faults = append(faults, f)
	}
	return faults
}
