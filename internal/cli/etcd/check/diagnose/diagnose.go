// Package diagnose judges the facts that package evidence has gathered. It does no I/O.
//
// First it decides whether this etcd works. Then each rule reports the faults that it sees, and how well
// they are proved. Only weigh turns the two into errors and warnings.
package diagnose

import (
	"slices"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
)

// An etcd is what the rules read. None of them changes it.
type etcd struct {
	*evidence.Facts
	health
}

type (
	member      = evidence.Member
	observation = evidence.Observation
	// A rule returns the faults of one kind.
	rule func(etcd) []fault
)

// rules has them all, in the order in which their findings are printed.
var rules = []struct {
	find rule
	// fallback marks a rule that guesses at the cause of a failure. It counts only if no rule before it has found an error.
	fallback bool
}{
	{find: eachMember(unloadableFiles)},
	{find: eachRole(unusableCertificate)},
	{find: eachRole(untrustedCertificate)},
	{find: eachRole(certificateNotAllowed)},
	{find: eachMember(peerNames)},
	{find: eachMember(clientNames)},
	{find: eachMember(notAMember)},
	{find: eachObservation(wrongPTR)},
	{find: eachObservation(missingAddress)},
	{find: absentMembers},
	{find: eachMember(oldRelease)},
	{find: lostRace, fallback: true},
	{find: refusedStranger},
	{find: podptrMissing},
	{find: eachMember(sidecar)},
	{find: eachMember(lateAddress)},
	{find: causeInLog, fallback: true},
	{find: unexplained, fallback: true},
	{find: causeInOldLog, fallback: true},
	{find: unexplainedOldLog, fallback: true},
}

// eachMember applies a rule about one member to all.
func eachMember(find func(etcd, *member) []fault) rule {
	return func(e etcd) (faults []fault) {
		for _, m := range e.Members {
			for _, f := range find(e, m) {
				f.member = m
				faults = append(faults, f)
			}
		}
		return faults
	}
}

// eachObservation applies a rule about DNS's answers. It skips a pod that is no member, which explains whatever they lack.
func eachObservation(find func(etcd, *member, observation) []fault) rule {
	return eachMember(func(e etcd, m *member) (faults []fault) {
		if m.Lacks != "" {
			return nil
		}
		for _, o := range m.Observations {
			faults = append(faults, find(e, m, o)...)
		}
		// A cached miss is a result of the race in which a member has died, or of its death.
		return slices.DeleteFunc(faults, func(f fault) bool { return slices.Contains(e.down, m) && f.fix[0].Is(waitOutCacheID) })
	})
}

// Diagnose returns the report on one etcd.
func Diagnose(facts *evidence.Facts) *Report {
	e := etcd{facts, healthOf(facts)}
	return newReport(e, applyRules(e))
}

// MayBeRecovering reports whether the diagnosis rests on lines in the members' logs that can outlast their cause.
func MayBeRecovering(facts *evidence.Facts) bool {
	e := etcd{facts, healthOf(facts)}
	if e.state != Fails || !e.Any((*member).LogsFailures) {
		return false
	}
	onlyLogsFail := len(e.down) == 0 && !slices.ContainsFunc(applyRules(etcd{facts, health{state: Works}}), fault.isError)
	return onlyLogsFail || mayRefuseADeletedPod(e)
}

func applyRules(e etcd) (faults []fault) {
	for _, r := range rules {
		superseded := r.fallback && slices.ContainsFunc(faults, fault.isError)
		for _, f := range r.find(e) {
			if !superseded {
				f.severity = weigh(e, f)
				faults = append(faults, f)
			} else if i := indexOfError(faults, f.code); i >= 0 {
				faults[i].evidence = appendNew(faults[i].evidence, f.evidence...)
			}
		}
	}
	return faults
}

// weigh is the one place that decides between an error and a warning.
func weigh(e etcd, f fault) Severity {
	if f.proof == certain || f.proof == likely && e.state != Works {
		return Error
	}
	return Warning
}
