package diagnose

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
	"github.com/podptr/podptr/internal/cli/etcd/check/peer"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/membership"
)

// This file has the rules that explain a refusal by whose address it was.

// lostRace reports members that connected before DNS knew their addresses.
func lostRace(e etcd) (faults []fault) {
	for _, r := range e.Refusals {
		owner, stillOut := raceOwner(e, r)
		if owner == "" {
			continue
		}
		f, explained := passesOnlyByLookup(e, cmp.Or(e.MemberAt(r.Addr), e.Members[0]))
		if !explained && missedByDNS(e, r) {
			f, explained = whyTooLate(e, r, stillOut)
		}
		// A member that has since crashed for a reason of its own needs no advice about an earlier race.
		if m := e.MemberAt(r.Addr); !explained || m != nil && hasCrashed(e, m) && !stillOut {
			continue
		}
		f.proof, f.evidence = certainIf(stillOut), append(lines{timesRefused(r) + owner}, f.evidence...)
		if pod := refusedPod(e, r); stillOut && !e.Given.Disposable && pod != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			f.fix = append(slices.Clone(f.fix), say("Then make pod "+pod.Name+" again. It never restarts, so fixing the cause does not bring it back."))
		}
		faults = append(faults, f)
	}
	return faults
}

// whyTooLate explains why DNS had no name for a member's address. The boolean is false if it cannot.
func whyTooLate(e etcd, r evidence.Refusal, stillOut bool) (fault, bool) {
	f := fault{code: codeLateAddress, fix: lateAddressFix(e), reasons: lines{"A member was refused, most likely because its address was reported later than podptr can wait."}}
	servers := reverseServers(e)
	switch missing := eachNameserver(podptrMissing)(e); {
	case len(missing) > 0:
		f = missing[0]
		f.evidence = nil
	case e.Given.Log == nil && !stillOut && (didNoHarm(e, r) || beganBefore(r, servers) || beganAfterTheReport(e, r)):
		return f, false
	case len(servers) == 0 || e.Route.Kind == clusterdns.RouteUnknown:
		f.reasons = lines{"A member was refused, most likely because it connected before its address was reported. Whether podptr runs is unknown."}
		if coversLateAddresses(e) {
			f.fix = steps{say("Have whoever runs cluster DNS see that the members' lookups reach podptr.")}
		}
	case coversLateAddresses(e):
		return f, false
	}
	return f, true
}

// beganBefore reports whether none of servers was ready at the first refusal, which then says nothing about them.
func beganBefore(r evidence.Refusal, servers []*clusterdns.Observation) bool {
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(o *clusterdns.Observation) bool {
		return trueSince(o.Pod, corev1.PodReady).Before(r.First)
	})
}

// beganAfterTheReport reports whether a member's address was known before its first refusal, which then had another cause.
// The kubelet has reported the address by the time that it reports the containers as ready.
func beganAfterTheReport(e etcd, r evidence.Refusal) bool {
	const margin = 2 * time.Second // the API's times are cut to whole seconds, and DNS hears a moment later
	m := e.MemberAt(r.Addr)
	if m == nil {
		return false
	}
	ready := trueSince(m.Pod, corev1.ContainersReady)
	return !ready.IsZero() && r.First.After(ready.Add(margin))
}

// trueSince returns when a pod's condition became true. It is zero if the condition is not true.
func trueSince(pod *corev1.Pod, condition corev1.PodConditionType) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == condition && c.Status == corev1.ConditionTrue {
			return c.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// refusedPod returns the pod that has or had the address, or nil.
func refusedPod(e etcd, r evidence.Refusal) *corev1.Pod {
	if m := e.MemberAt(r.Addr); m != nil {
		return m.Pod
	}
	return r.Pod
}

// mayHaveDiedOf reports whether m is down, was refused in its last run, and gives no other cause.
func mayHaveDiedOf(e etcd, m *member, r evidence.Refusal) bool {
	ended := lastTermination(m)
	inEarlierRun := ended != nil && !r.Last.IsZero() && r.When != evidence.Ongoing && r.Last.Before(ended.StartedAt.Time)
	return e.isDown(m) && !inEarlierRun && mayExplain(e, m, codeLateAddress)
}

// didNoHarm reports whether the refused member runs, and has never had to restart. It was then refused only while it started.
func didNoHarm(e etcd, r evidence.Refusal) bool {
	m := e.MemberAt(r.Addr)
	return m != nil && !e.isDown(m) && m.Status().State.Running != nil && m.Status().RestartCount == 0
}

// raceOwner says, to continue timesRefused, whose address r was if that can be a starting member's, and else is "".
func raceOwner(e etcd, r evidence.Refusal) (owner string, stillOut bool) {
	switch ongoing, fails := slices.Contains(e.refused, r.Addr), e.state == Fails; {
	case r.Source == evidence.OwnerMember && mayHaveDiedOf(e, e.MemberAt(r.Addr), r):
		return ", and belongs to " + r.Owner, true
	case r.Source == evidence.OwnerMember && !ongoing:
		return ", and belongs to " + r.Owner, false
	case r.Source == evidence.OwnerPod && membership.OfPod(r.Pod) == membership.Finished:
		return ", and belonged to " + r.Owner + ", which has exited", fails && evidence.BelongsTo(r.Pod, e.Service)
	case r.Source == evidence.OwnerUnknown && ongoing && e.Any(lacksAddress):
		return ", while a member's address is not reported yet", true
	case !ongoing && mayHaveBeenAPod(e, r):
		return ", and is no pod's now: most likely it was a member's that has been replaced", false
	}
	return "", false
}

// missedByDNS is false if DNS answered and the SANs are not this Service's, so that the certificate was at fault.
func missedByDNS(e etcd, r evidence.Refusal) bool {
	zone := "." + e.Zone(e.Members[0])
	return asksForPTRs(e) && (r.LookupFailed || slices.ContainsFunc(r.DNSNames, func(san string) bool { return strings.HasSuffix(san, zone) }))
}

// anyRace reports whether lostRace explains some refusal.
func anyRace(e etcd) bool {
	return slices.ContainsFunc(e.Refusals, func(r evidence.Refusal) bool {
		owner, _ := raceOwner(e, r)
		return owner != "" && missedByDNS(e, r)
	})
}

func timesRefused(r evidence.Refusal) string {
	return fmt.Sprintf("%s was refused %s", r.Addr, cmdutil.Plural(r.Count, "time"))
}

// mayHaveBeenAPod reports whether the refused address is nobody's now, is near a member's, and is not one of
// the first two of its subnet, which go to a node's bridge and tunnel.
func mayHaveBeenAPod(e etcd, r evidence.Refusal) bool {
	if r.Source != evidence.OwnerUnknown {
		return false
	}
	addr := r.Addr
	network, subnet := netip.PrefixFrom(addr, 12), netip.PrefixFrom(addr, 24)
	if addr.Is6() {
		network, subnet = netip.PrefixFrom(addr, 48), netip.PrefixFrom(addr, 120)
	}
	first := subnet.Masked().Addr()
	return addr != first && addr != first.Next() && e.Any(func(m *member) bool { return slices.ContainsFunc(m.Addrs, network.Contains) })
}

// mayRefuseADeletedPod reports whether a refusal that goes on can be of a pod that was deleted by force.
// Such a pod dials on for a moment, and only time tells its address from a tunnel's.
func mayRefuseADeletedPod(e etcd) bool {
	return !e.Any(lacksAddress) && slices.ContainsFunc(refusalsThatAre(e.Facts, evidence.Ongoing), func(r evidence.Refusal) bool {
		return mayHaveBeenAPod(e, r)
	})
}

// refusedStranger reports the refused addresses that are no member's, and were none's.
func refusedStranger(e etcd) (faults []fault) {
	for _, r := range e.Refusals {
		switch owner, _ := raceOwner(e, r); {
		case owner != "" || r.Source == evidence.OwnerMember:
		case r.Source == evidence.OwnerPod:
			faults = append(faults, fault{code: codeNotAMember, proof: certainIf(r.When == evidence.Ongoing && e.state != Works),
				reasons: lines{"The log has refusals of a pod outside this Service."}, evidence: lines{timesRefused(r) + ", and belongs to pod " + r.Owner},
				fix: steps{say("If that pod is meant to be a peer, check its own Service. If it is a client, point it at the client port. It may also have taken over the address of a pod since deleted.")}})
		default:
			faults = append(faults, rewrittenSource(e, r))
		}
	}
	return faults
}

// rewrittenSource reports an address that is not the dialling pod's.
func rewrittenSource(e etcd, r evidence.Refusal) fault {
	m := cmp.Or(e.Find(func(m *member) bool { return meshOf(m.Pod) != mesh{} }), e.Members[0])
	failing := (e.state == Fails || r.When == evidence.Unconfirmed) && !acceptsFrom(e, r.Addr) || slices.Contains(e.refused, r.Addr)
	f := fault{code: codeSourceRewritten, proof: certainIf(failing), harmsNow: slices.Contains(e.refused, r.Addr), evidence: lines{timesRefused(r)}, fix: steps{
		say("Exempt traffic between pods from masquerading (the CNI's or ip-masq-agent's non-masquerade CIDRs, kube-proxy's masqueradeAll), " +
			"and let peers dial each other by the headless Service, not through a cluster IP, node port or load balancer."),
	}}
	switch r.Source {
	case evidence.OwnerNode:
		f.reasons = lines{"Connections reach etcd from a node's address: source NAT hides the peer, and DNS cannot fix that."}
		f.evidence[0] += ", and belongs to node " + r.Owner
	case evidence.OwnerSidecar:
		f.reasons = lines{"Connections reach etcd from a proxy inside its pod, which hides the peer, and DNS cannot fix that."}
		f.fix = steps{meshOf(m.Pod).bypass(dialledPort(e, m))}
	}
	if flags := m.Etcd.SkipFlags(m.Release); len(flags) > 0 {
		skip := remedy.SkipAddressCheck.Step().With(m.Etcd.Spell(flags[0], "true"))
		if m.Release == nil {
			skip = skip.Note("Before etcd 3.6 there is only the flag --" + etcdpod.ExperimentalSkipFlag + ".")
		}
		f.fix = append(f.fix, skip)
	}
	return f
}

// acceptsFrom reports whether every member's connections would pass from addr, without DNS.
func acceptsFrom(e etcd, addr netip.Addr) bool {
	return !e.ChecksAddresses() || !e.Any(func(m *member) bool {
		return m.Dialling == nil || peer.HasSANs(m.Dialling.Certificate) && !m.Dialling.Covers(addr.String())
	})
}
