package deploy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/arpa"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// RefuseInstall returns why install would not replace cluster DNS, or upgrade what it has put there.
func RefuseInstall(snapshot *clusterdns.Snapshot) (refusals []Refusal) {
	if unreadable := RefuseUnreadable(snapshot, snapshot.ClusterDNS); unreadable != nil {
		return unreadable
	}
	s := snapshot.ClusterDNS.Value()
	plan, err := NewPlan(snapshot)
	if err != nil {
		return []Refusal{refuseWithoutPlan(s, err)}
	}
	if owner := clusterdns.OwnerOf(plan.Original); owner.Kind == clusterdns.Platform || owner.Kind == clusterdns.Helm {
		r := refuse(OriginalIsManaged, s, "%s manages Deployment %s/%s and would scale it back up", owner.Name, plan.Namespace, plan.Original.Name).forceable()
		r.Owner = owner
		refusals = append(refusals, r)
	}
	if autoscaler, found := s.Autoscaler.Get(); found {
		refusals = append(refusals, refuse(Autoscaled, s, "the autoscaler %s scales Deployment %s, which is to stay at 0", autoscaler.Name, plan.Original.Name))
	}
	if lacking := s.AccountLacks.Value(); len(lacking) > 0 {
		refusals = append(refusals, refuse(AccountLacksRights, s, "podptr needs the ServiceAccount of Deployment %s/%s to be allowed to %s", plan.Namespace, s.Deployment.Name, strings.Join(lacking, " and ")))
	}
	return slices.Concat(refusals, refuseUnderGitOps(InstallUnderGitOps, s, plan.All()), refuseLosingEdits(InstallLosesEdits, s, plan))
}

// refuseWithoutPlan explains an error of NewPlan.
func refuseWithoutPlan(s *clusterdns.Server, err error) Refusal {
	objects := s.Objects.Value()
	switch {
	case s.OriginalSource != nil && s.OriginalSource.Unknown():
		return refuse(Unknown, s, "%v", err)
	case s.Mode == clusterdns.BuiltIn && s.HasPodptr():
		return refuse(Other, s, "cluster DNS has podptr built in already, and not from install")
	case objects.Installed() && objects.Original == nil:
		return refuse(OriginalMissing, s, "%v", err)
	case objects.Installed():
		return refuse(InvalidObject, s, "%v", err)
	}
	return refuse(CorefileNotFound, s, "%v", err)
}

// RefuseBlindInstall returns a refusal for each thing that install must know, and could not read. They are apart from
// RefuseInstall, by which the other commands advise install: whoever runs that may have more rights than they have.
func RefuseBlindInstall(snapshot *clusterdns.Snapshot) (refusals []Refusal) {
	if err := snapshot.ClusterDNS.Value().Autoscaler.WhyUnknown(); err != nil {
		refusals = append(refusals, cannotTell("whether an autoscaler would scale the original CoreDNS back up", err))
	}
	if err := snapshot.PodSample.WhyUnknown(); err != nil {
		refusals = append(refusals, cannotTell("which reverse zones the pods are in", err))
	}
	return refusals
}

// RefuseStandalone returns why install --standalone would not make or upgrade a standalone.
func RefuseStandalone(snapshot *clusterdns.Snapshot) []Refusal {
	s, found := snapshot.Standalone.Get()
	switch {
	case snapshot.Standalone.Unknown():
		return RefuseUnreadable(snapshot, snapshot.Standalone)
	case !found && snapshot.StandIn.Present(): // a new Service would get another address
		return RefuseBesideStandIn(snapshot)
	case !found && snapshot.ClusterDNS.Unknown():
		return []Refusal{cannotTell("where cluster DNS is, and without it podptr's clients would lose its stub domains, hosts and rewrite", snapshot.ClusterDNS.Why())}
	case !found:
		return RefuseWithoutUpstream(snapshot)
	case !s.Owner.FromInstall:
		return []Refusal{notFromInstall(UpgradeElsewhere, s)}
	case s.Objects.Unknown():
		return RefuseUnreadable(snapshot, snapshot.Standalone)
	}
	objects := s.Objects.Value()
	if _, err := StandaloneTarget(objects, StandaloneOptions{Image: ExampleImage, Domain: clusterdns.DefaultDomain, Kind: s.Mode}); err != nil {
		return []Refusal{refuse(InvalidObject, s, "%v", err)}
	}
	return refuseUnderGitOps(InstallUnderGitOps, s, objects.All())
}

// RefuseKindChange returns why an existing standalone cannot become one of this kind. zones are those that were traced.
func RefuseKindChange(snapshot *clusterdns.Snapshot, kind clusterdns.Mode, zones []clusterdns.Zone) (refusals []Refusal) {
	s, exists := snapshot.Standalone.Get()
	switch {
	case !exists || s.Mode == kind:
		return nil
	case !s.Owner.FromInstall && kind == clusterdns.ForwardingCapable:
		return []Refusal{refuse(NotForwardingCapable, s, "the podptr at Service %s is direct-only, and would send forwarded queries back to cluster DNS", s)}
	case HasEdits(s):
		refusals = append(refusals, refuse(KindChangeLosesEdits, s, "the Corefile in ConfigMap %s has edits besides podptr's options, which a change of kind would lose", s.OwnSource.ConfigMap).forceable())
	}
	if kind == clusterdns.DirectOnly {
		for _, r := range refuseWhileForwarded(snapshot, zones, "a direct-only standalone would send those queries back in a loop") {
			r.Forceable = r.Reason == Unknown
			refusals = append(refusals, r)
		}
	}
	return refusals
}

// RefuseWithoutUpstream returns a refusal if cluster DNS, which would be a new standalone's only upstream, is down.
func RefuseWithoutUpstream(snapshot *clusterdns.Snapshot) []Refusal {
	cluster, found := snapshot.ClusterDNS.Get()
	if !found || snapshot.HasNoDNSPods() || len(cluster.Ready()) > 0 {
		return nil
	}
	if err := cluster.WhyCorefileUnknown(); err != nil {
		return []Refusal{refuse(Unknown, cluster, "cannot tell whether Service %s, which has no ready pod, is meant to have any: %v", cluster, err)}
	}
	return []Refusal{refuse(UpstreamDown, cluster, "Service %s has no ready pod, and would be the standalone's only upstream", cluster)}
}

// RefuseForward returns why there is no step that can be pasted, and that lasts, to forward the listed pods' zones.
func RefuseForward(snapshot *clusterdns.Snapshot) []Refusal {
	s, found := snapshot.ClusterDNS.Get()
	unknown := cmp.Or(snapshot.ClusterDNS.WhyUnknown(), snapshot.Pods.WhyUnknown())
	if found {
		unknown = cmp.Or(unknown, s.WhyCorefileUnknown(), s.Objects.WhyUnknown())
	}
	switch {
	case unknown != nil:
		return cannotForward("%v", unknown)
	case s.Corefile() == nil:
		return cannotForward("cluster DNS has no Corefile that podptr understands")
	case len(snapshot.Unforwarded()) == 0:
		return nil
	case s.Custom == nil && s.Owner.Kind != clusterdns.Manifests && s.Owner.Kind != clusterdns.Install:
		return cannotForward("%s manages the Corefile of cluster DNS, which imports no ConfigMap of yours", s.Owner.Name)
	}
	for _, addr := range snapshot.Unforwarded() {
		// A second server block for a zone would keep CoreDNS from starting, and one for a wider zone would not get the query.
		route := snapshot.ZoneOf(addr)
		if zone, _ := arpa.ParseZone(route.Zone); zone.Bits() >= clusterdns.RangeOf(addr).Bits() && !snapshot.InPodptrsKey(route.Origin) {
			return cannotForward("the server block %q of cluster DNS takes the reverse zone of the pod at %s", route.Block, addr)
		}
	}
	return nil
}

// RefuseLoop is for a cluster whose nodes' resolver is cluster DNS.
func RefuseLoop() []Refusal {
	return cannotForward("the nodes' resolver leads to cluster DNS, so podptr would send a forwarded query back there, in a loop")
}

func cannotForward(format string, args ...any) []Refusal {
	return []Refusal{refuse(CannotForward, nil, "the pods' reverse zones cannot be forwarded: "+format, args...)}
}
