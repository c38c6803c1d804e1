package deploy

import (
	"net/netip"
	"slices"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// RefuseConfigure returns why configure would not make the edits to the snapshot's subject.
func RefuseConfigure(snapshot *clusterdns.Snapshot, edits corefile.Edits) []Refusal {
	refusals := refuseConfigure(snapshot, edits)
	for i := range refusals {
		refusals[i].Edits = edits
	}
	return refusals
}

func refuseConfigure(snapshot *clusterdns.Snapshot, edits corefile.Edits) []Refusal {
	subject := snapshot.Subject()
	s := subject.Value()
	if !s.ShouldHavePodptr() && !subject.Unknown() {
		if refusals := RefuseToCallAbsent(snapshot); refusals != nil {
			refusals[0].Forceable = false // there is nothing to configure in any case
			return refusals[:1]
		}
	}
	switch unreadable := RefuseUnreadable(snapshot, subject); {
	case unreadable != nil:
		return unreadable
	case !s.Owner.FromInstall && s.HasPodptr():
		return []Refusal{notFromInstall(ChangeElsewhere, s)}
	case !s.Owner.FromInstall:
		return []Refusal{refuse(NotInstalled, s, `nothing was installed by "kubectl podptr install"`)}
	}
	if unfinished := RefuseUnfinished(s); unfinished != nil {
		return unfinished
	}
	live := s.OwnSource.Corefile
	edited, err := live.Edit(edits)
	if err != nil {
		if _, err := live.Edit(live.Repair().Then(edits)); err != nil { // the edits are at fault
			return []Refusal{refuse(Other, s, "%v", err)}
		}
		return []Refusal{refuse(ChangeElsewhere, s, "%v", err)}
	}
	return slices.Concat(refuseGuessedSubject(snapshot), refuseForwardingLoop(snapshot, s, edited), refuseUnderGitOps(ChangeElsewhere, s, s.Objects.Value().OwnObjects()))
}

// refuseForwardingLoop is for edits after which a standalone would send cluster DNS's own queries back there.
func refuseForwardingLoop(snapshot *clusterdns.Snapshot, s *clusterdns.Server, edited *corefile.File) []Refusal {
	forwarded := snapshot.ForwardedToStandalone()
	if s.Mode != clusterdns.ForwardingCapable || edited.PassesOnTo() == nil || forwarded.Absent() {
		return nil
	}
	if forwarded.Present() {
		if namespace := snapshot.ClusterDNS.Value().Service.Namespace; !edited.ListsForwarder(namespace) {
			return []Refusal{refuse(Other, s, "forwarders must have %s: cluster DNS forwards to podptr, and would get its own queries back", namespace)}
		}
		return nil
	}
	before, _ := s.OwnSource.Corefile.PodptrOptions(netip.Addr{}) // without them, no forwarder can be lost
	if slices.ContainsFunc(before.Forwarders, func(namespace string) bool { return !edited.ListsForwarder(namespace) }) {
		return []Refusal{cannotTell("whether cluster DNS forwards to podptr, and so must stay among its forwarders", forwarded.Why())}
	}
	return nil
}

// RefuseUnfinished returns why the Corefile of what install has made cannot be edited. It sees no reason where the objects are unknown.
func RefuseUnfinished(s *clusterdns.Server) []Refusal {
	objects, known := s.Objects.Get()
	switch live := s.OwnSource; {
	case !known:
	case objects.ConfigMap == nil || clusterdns.Replicas(objects.Deployment) == 0:
		return []Refusal{refuse(Unfinished, s, "the installation is unfinished")}
	case live.Unknown():
		return []Refusal{refuse(Unknown, s, "%v", live.Err)}
	case live.Err != nil:
		return []Refusal{refuse(InvalidObject, s, "%v", live.Err)}
	case live.ConfigMap != objects.Name || !live.Corefile.HasPodptr():
		return []Refusal{refuse(CorefileReplaced, s, "the pods of %s no longer get the Corefile that install made", objects.Name)}
	}
	return nil
}

// refuseGuessedSubject is for a standalone that is the subject only because cluster DNS, which may have podptr too, is unknown.
func refuseGuessedSubject(snapshot *clusterdns.Snapshot) []Refusal {
	if err := snapshot.ClusterDNS.WhyUnknown(); err != nil && snapshot.Selection == (clusterdns.Selection{}) {
		return []Refusal{cannotTell("whether you mean the standalone (-n "+snapshot.Standalone.Value().Service.Namespace+") or a podptr in cluster DNS", err)}
	}
	return nil
}
