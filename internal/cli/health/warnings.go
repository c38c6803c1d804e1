package health

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// This file has what calls for an action, but is not wrong yet.

// reloadTime is how long the kubelet and the reload plugin take to bring an edit into force.
const reloadTime = 2 * time.Minute

// ServerWarnings returns those about s, which has podptr.
func ServerWarnings(snapshot *clusterdns.Snapshot, s *clusterdns.Server) (warnings []remedy.Problem) {
	justEdited := func(o *clusterdns.Observation) bool {
		return editedSinceStart(o) && o.Corefile.Reloads() && time.Since(o.EditedAt()) < reloadTime
	}
	if i := slices.IndexFunc(s.Replicas, justEdited); i >= 0 {
		warnings = append(warnings, remedy.Warning("ConfigMap %s has just been edited, and the pods may not have loaded that yet. Look again in two minutes", s.Replicas[i].ConfigMap))
	}
	if f := s.Corefile(); f != nil && s.IsStandalone() {
		warnings = append(warnings, StandaloneCorefileWarnings(snapshot, f.File)...)
	}
	if s.Mode != clusterdns.BuiltIn {
		warnings = append(warnings, olderThanOriginal(snapshot, s)...)
	}
	return warnings
}

func olderThanOriginal(snapshot *clusterdns.Snapshot, s *clusterdns.Server) []remedy.Problem {
	cluster, found := snapshot.ClusterDNS.Get()
	if !found || cluster.OriginalSource == nil || cluster.OriginalSource.Object == nil { // it may not be CoreDNS at all
		return nil
	}
	theirs := clusterdns.ReleaseIn(cluster.OriginalSource.Container().Image)
	for _, o := range s.Replicas {
		ours, err := version.ParseGeneric(o.Metrics.Version)
		if err == nil && theirs != nil && o.Metrics.Podptr && ours.LessThan(theirs) {
			return []remedy.Problem{remedy.Warning(`Deployment %s has CoreDNS %s, and podptr's image only %s, so it may lack security fixes; see "Security releases" in docs/building.md`,
				cluster.Objects.Value().Original.Name, theirs, ours)}
		}
	}
	return nil
}

// StandaloneCorefileWarnings returns one for each way in which a standalone's Corefile is worse than this release's.
func StandaloneCorefileWarnings(snapshot *clusterdns.Snapshot, f *corefile.File) (warnings []remedy.Problem) {
	const how = `see "What the standalone answers" in docs/install.md`
	upstreams := f.PassesOnTo()
	cluster, found := snapshot.ClusterDNS.Get()
	if found && !snapshot.HasNoDNSPods() && !f.IsDirectOnly() && !cluster.Is(upstreams...) {
		warnings = append(warnings, remedy.Warning("the standalone does not pass queries on to cluster DNS at %s, so pods that name it lose cluster DNS's stub domains, hosts and rewrite; %s", cluster.Address(), how))
	} else if len(upstreams) > 1 {
		warnings = append(warnings, remedy.Warning("the standalone falls back from %s to %s, so its clients can get NXDOMAIN for the cluster's names while cluster DNS is slow or down. Give it one upstream; %s",
			upstreams[0], strings.Join(upstreams[1:], " and "), how))
	}
	if !f.Reloads() {
		warnings = append(warnings, remedy.Warning("the standalone's Corefile lacks reload, so an edit takes effect only in new pods; %s", how))
	}
	return warnings
}

// InstallWarnings returns what may go wrong with a replacement, but is no ground for a refusal. Whether
// a Corefile starts, for one, is for the trial pod to show, since the image may be a build with other plugins.
func InstallWarnings(a remedy.Advisor, p *deploy.Plan, target *deploy.Target) (warnings []remedy.Problem) {
	cluster := a.ClusterDNS.Value()
	if cluster.AccountLacks.Unknown() {
		warnings = append(warnings, remedy.Warning("you may not review the permissions of CoreDNS's ServiceAccount; if it lacks any, podptr will not sync"))
	}
	for _, fault := range p.OriginalSource.Corefile.UnknownDirectives(nil) {
		warnings = append(warnings, remedy.Warning("the new Corefile will not start until you correct ConfigMap %s, %v", p.OriginalSource.ConfigMap, fault))
	}
	if fault := cmp.Or(target.Corefile.CheckStanzas(), target.Corefile.CheckDomain()); fault != nil {
		warnings = append(warnings, remedy.NewProblem("", a.Repair(cluster), "podptr's options have a fault, which the new Corefile takes over: %v", fault))
	}
	rewriteFirstSince, image := version.MustParseGeneric("1.14.2"), p.OriginalSource.Container().Image
	release := clusterdns.ReleaseIn(image)
	aclMayComeFirst := release == nil || release.LessThan(rewriteFirstSince)
	if p.Deployment == nil && target.Corefile.HasACLAndRewrite() && aclMayComeFirst {
		warnings = append(warnings, remedy.Warning("CoreDNS before %s runs acl ahead of rewrite, and podptr's image runs rewrite first. "+
			"In place of %s, acl's rules will see the rewritten names", rewriteFirstSince, image))
	}
	return warnings
}

// ForwardWarnings returns one for each kind of answer that forwarding the pods' zones would change.
func ForwardWarnings(snapshot *clusterdns.Snapshot) (warnings []remedy.Problem) {
	for _, addr := range slices.CompactFunc(snapshot.Unforwarded(), func(a, b netip.Addr) bool { return clusterdns.RangeOf(a) == clusterdns.RangeOf(b) }) {
		if snapshot.InPodptrsKey(snapshot.ZoneOf(addr).Origin) {
			continue
		}
		for _, special := range snapshot.ClusterDNS.Value().Corefile().ReverseSpecials(clusterdns.RangeOf(addr)) {
			warnings = append(warnings, remedy.Warning("%s in cluster DNS will no longer apply to reverse lookups in %s. If it must, use the direct route", special, clusterdns.RangeOf(addr)))
		}
	}
	return warnings
}

// MissingObjects returns a warning for each namespace or Service that an option names, and that does not exist.
// It may be made later, but is more often misspelt.
func MissingObjects(missing []corefile.Reference) (warnings []remedy.Problem) {
	for _, ref := range missing {
		what := "namespace " + ref.Namespace
		if ref.Service != "" {
			what = "Service " + ref.Namespace + "/" + ref.Service
		}
		warnings = append(warnings, remedy.Warning("podptr's option %s names %s, which does not exist", ref.Option, what))
	}
	return warnings
}

// Forbidden returns one warning that names every read of the snapshot which the user may not make, or none.
func Forbidden(snapshot *clusterdns.Snapshot) []remedy.Problem {
	var reads []string
	for _, read := range snapshot.Forbidden {
		reads = append(reads, read.What)
	}
	if len(reads) == 0 {
		return nil
	}
	return []remedy.Problem{remedy.Warning("faults may go unseen, since you are forbidden to %s", strings.Join(reads, "; or to "))}
}
