package deploy

import (
	"errors"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/kube"
)

// RefuseUninstall returns why uninstall would not remove podptr from cluster DNS.
func RefuseUninstall(snapshot *clusterdns.Snapshot) []Refusal {
	if unreadable := RefuseUnreadable(snapshot, snapshot.ClusterDNS); unreadable != nil {
		return unreadable
	}
	s := snapshot.ClusterDNS.Value()
	objects := s.Objects.Value()
	switch {
	case s.Mode == clusterdns.BuiltIn && s.HasPodptr():
		return []Refusal{refuse(RemoveBuiltIn, s, "cluster DNS has podptr built in, and not from install")}
	case objects.Original == nil:
		return []Refusal{refuse(OriginalMissing, s, "%v", objects.OriginalErr)}
	case !objects.Installed():
		return nil
	}
	refusals := refuseUnderGitOps(UninstallUnderGitOps, s, objects.All())
	if s.OriginalSource.Unknown() {
		return append(refusals, cannotTell("whether ConfigMap "+objects.Name+" has edits that would be lost", s.OriginalSource.Err))
	}
	if plan, err := NewPlan(snapshot); err == nil { // a Corefile that only CoreDNS can read must not bar the way back
		refusals = append(refusals, refuseLosingEdits(UninstallLosesEdits, s, plan)...)
	}
	return refusals
}

// Traffic is what was seen of the queries that reach the standalone. The zero Traffic is that of one that was not watched.
type Traffic struct {
	Zones   []clusterdns.Zone
	Queries int   // within clusterdns.TrafficWindow
	Err     error // why they could not be counted
}

// RefuseRemoval returns why uninstall would not remove the standalone, which must be present.
func RefuseRemoval(snapshot *clusterdns.Snapshot, traffic Traffic) []Refusal {
	s, dependents := snapshot.Standalone.Value(), Dependents(snapshot, traffic)
	switch {
	case s.Owner.FromInstall && s.Objects.Unknown():
		return RefuseUnreadable(snapshot, snapshot.Standalone)
	case s.Owner.FromInstall:
		return append(dependents, refuseUnderGitOps(RemoveElsewhere, s, s.Objects.Value().All())...)
	case len(dependents) > 0: // Helm and kubectl would not ask
		return append([]Refusal{notFromInstall(RemoveLater, s)}, dependents...)
	case s.Objects.Unknown(): // and so is the owner
		return RefuseUnreadable(snapshot, snapshot.Standalone)
	}
	return []Refusal{notFromInstall(RemoveElsewhere, s)}
}

// Dependents returns a refusal for all that would lose its lookups without the standalone, and for all of which that is unknown.
func Dependents(snapshot *clusterdns.Snapshot, traffic Traffic) (refusals []Refusal) {
	add := func(reason Reason, format string, args ...any) {
		refusals = append(refusals, refuse(reason, snapshot.Standalone.Value(), format, args...).forceable())
	}
	if pods, listed := snapshot.Pods.Get(); !listed {
		refusals = append(refusals, cannotTell("whether any pod names podptr in its dnsConfig", snapshot.Pods.Why()))
	} else if names := pods.Naming(); len(names) > 0 {
		add(PodsDepend, "%d pods name podptr in their dnsConfig, among them %s", len(names), names[0])
	}
	if workloads, listed := snapshot.Workloads.Get(); !listed {
		refusals = append(refusals, cannotTell("whether any workload names podptr in its dnsConfig", snapshot.Workloads.Why()))
	} else if len(workloads) > 0 {
		add(WorkloadsDepend, "the next pods of %s would name podptr in their dnsConfig, and have no DNS", strings.Join(workloads, ", "))
	}

	switch forwarded := refuseWhileForwarded(snapshot, traffic.Zones, "those lookups would fail"); {
	case forwarded != nil:
		refusals = append(refusals, forwarded...)
	case traffic.Err != nil:
		refusals = append(refusals, cannotTell("whether queries arrive at podptr", traffic.Err))
	case traffic.Queries > 0:
		add(QueriesArrive, "%d queries have arrived at podptr within %s", traffic.Queries, clusterdns.TrafficWindow)
	}
	return refusals
}

// refuseWhileForwarded returns a refusal unless it was seen that cluster DNS forwards no zone to the standalone. harm is what would follow.
func refuseWhileForwarded(snapshot *clusterdns.Snapshot, zones []clusterdns.Zone, harm string) []Refusal {
	s := snapshot.Standalone.Value()
	arrives := slices.IndexFunc(zones, func(z clusterdns.Zone) bool { return z.Arrived > 0 })
	switch unknown := whyForwardingUnknown(snapshot, zones); {
	case snapshot.ForwardedToStandalone().Present():
		return []Refusal{refuse(ZoneForwarded, s, "cluster DNS forwards to podptr, and %s", harm).forceable()}
	case arrives >= 0:
		return []Refusal{refuse(ZoneStillForwarded, s, "cluster DNS still forwards queries about %s to podptr", clusterdns.RangeOf(zones[arrives].Addr)).forceable()}
	case unknown != nil:
		return []Refusal{cannotTell("whether cluster DNS forwards a zone to podptr", unknown)}
	}
	return nil
}

// whyForwardingUnknown returns nil if the Corefile of cluster DNS was read or, for a server without one, if its replicas could be asked.
// A probe that fails for want of port-forwarding is no obstacle beside a Corefile; one whose read has failed is.
func whyForwardingUnknown(snapshot *clusterdns.Snapshot, zones []clusterdns.Zone) error {
	if err := snapshot.ForwardedToStandalone().WhyUnknown(); err != nil {
		return err
	}
	for _, z := range zones {
		if z.Err != nil && (snapshot.ClusterDNS.Value().Corefile() == nil || errors.As(z.Err, new(*kube.ReadError))) {
			return z.Err
		}
	}
	return nil
}
