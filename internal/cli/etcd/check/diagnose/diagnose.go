// Package diagnose judges the facts that package evidence has gathered. It does no I/O.
//
// First it decides whether this etcd works. Then each rule reports the faults that it sees, and how well
// they are proved. Only weigh turns the two into errors and warnings.
package diagnose

import (
	"slices"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// An etcd is what the rules read. None of them changes it.
type etcd struct {
	*evidence.Facts
	health
}

type (
	member = evidence.Member
	lookup = evidence.Lookup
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
	{find: outdatedMembers},
	{find: eachRole(certificateNotAllowed)},
	{find: eachMember(peerNames)},
	{find: eachMember(clientNames)},
	{find: eachMember(withoutDNS)},
	{find: eachMember(notAMember)},
	{find: eachLookup(wrongPTR)},
	{find: eachLookup(missingAddress)},
	{find: absentMembers},
	{find: eachMember(oldRelease)},
	{find: lostRace, fallback: true},
	{find: refusedStranger},
	{find: eachNameserver(podptrMissing)},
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

// through returns the etcd as the members that ask n see it.
func (e etcd) through(n *evidence.Nameserver) etcd { return etcd{e.Through(n), e.health} }

// eachNameserver applies a rule about DNS to each server that some member asks.
func eachNameserver(find rule) rule {
	return func(e etcd) (faults []fault) {
		for _, n := range e.Nameservers {
			faults = append(faults, find(e.through(n))...)
		}
		return faults
	}
}

// eachLookup applies a rule about DNS's answers. It skips a pod that is no member, which explains whatever they lack.
func eachLookup(find func(etcd, *member, lookup) []fault) rule {
	return eachMember(func(e etcd, m *member) (faults []fault) {
		if m.WhyNotMember != "" {
			return nil
		}
		for _, o := range m.Lookups {
			faults = append(faults, find(e.through(o.Servers[0].Of), m, o)...)
		}
		return slices.DeleteFunc(faults, func(f fault) bool { return followsFromCrash(e, m, f) })
	})
}

// followsFromCrash reports whether DNS lacks a record only because m has crashed.
func followsFromCrash(e etcd, m *member, f fault) bool {
	switch {
	case !hasCrashed(e, m):
		return false
	case f.fix[0].Is(waitOutCacheID): // a result of the race in which the member has died, or of its death
		return true
	case !f.fix[0].Is(remedy.PublishNotReady.ID):
		return false
	}
	// Without a probe, the pod is published whenever it runs. Only its own error can show that this comes too late.
	mayHaveNeededIt := waitsForProbe(m) || !m.Log.Exit.NoPeerAnswered && failedLookup.MatchString(m.Log.Exit.Reason)
	diedOfARefusal := slices.ContainsFunc(e.Refusals, func(r evidence.Refusal) bool { return e.MemberAt(r.Addr) == m && mayHaveDiedOf(e, m, r) })
	return !diedOfARefusal && (!mayHaveNeededIt || !mayExplain(e, m, f.code))
}

// Diagnose returns the report on one etcd.
func Diagnose(facts *evidence.Facts) *Report {
	e := etcd{facts, healthOf(facts)}
	return newReport(e, applyRules(e))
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
	return append(downMembers(e, faults), faults...)
}

// weigh is the one place that decides whether a rule's fault is an error or a warning.
func weigh(e etcd, f fault) Severity {
	proved := f.proof == certain || f.proof == likely && e.state != Works
	// While members are down, an error must be a possible cause of that, or be seen to harm the others.
	matters := len(e.down) == 0 || f.harmsNow || f.member != nil && !e.isDown(f.member) && isRefused(e, f.member) ||
		slices.ContainsFunc(e.down, func(m *member) bool { return mayExplain(e, m, f.code) })
	if proved && matters {
		return Error
	}
	return Warning
}
