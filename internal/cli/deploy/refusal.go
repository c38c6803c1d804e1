package deploy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
)

// A Refusal is why a command does not go ahead. Package remedy says what to do about it.
type Refusal struct {
	Reason Reason
	Cause  string // a sentence without its full stop
	// Forceable says that --force overrides it.
	Forceable bool

	// Server is the one that the command is about, if there is one.
	Server *clusterdns.Server
	// Owner would revert the change, for a Reason that has one.
	Owner clusterdns.Owner
	// Edits are those that configure was to make.
	Edits corefile.Edits
}

// A Reason is a kind of refusal.
type Reason int

// The reasons.
const (
	Other   Reason = iota // the cause says all that there is to say
	Unknown               // the command depends on a part of the snapshot that could not be read

	// Any command.
	NoClusterDNS    // the cluster runs no DNS pods
	SelectsNothing  // -n names a namespace without a DNS Service, and podptr runs in another
	StandInInPlace  // another Service has the standalone's address
	NotInstalled    // no server has podptr
	InvalidObject   // an object that install made has been broken since
	OriginalMissing // the original Deployment has been deleted

	// install.
	CorefileNotFound // the original's Corefile cannot be copied
	InstallLosesEdits
	Autoscaled
	AccountLacksRights
	OriginalIsManaged
	InstallUnderGitOps
	UpgradeElsewhere // the standalone does not come from install
	UpstreamDown
	NotForwardingCapable // and not from install, which would change that
	KindChangeLosesEdits
	CannotForward

	// configure.
	ChangeElsewhere // the options have to be changed by other means, or together with a repair
	Unfinished
	CorefileReplaced // the pods no longer get the Corefile that install made

	// uninstall.
	UninstallLosesEdits
	RemoveBuiltIn
	UninstallUnderGitOps
	RemoveElsewhere // the standalone does not come from install, and nothing depends on it
	RemoveLater     // it does not come from install, and something may depend on it
	PodsDepend
	WorkloadsDepend
	ZoneForwarded
	ZoneStillForwarded // by cluster DNS's pods, though not by its Corefile
	QueriesArrive
)

// Forceable reports whether --force overrides all of the refusals.
func Forceable(refusals []Refusal) bool {
	return !slices.ContainsFunc(refusals, func(r Refusal) bool { return !r.Forceable })
}

func refuse(reason Reason, s *clusterdns.Server, format string, args ...any) Refusal {
	return Refusal{Reason: reason, Server: s, Cause: fmt.Sprintf(format, args...)}
}

func (r Refusal) forceable() Refusal {
	r.Forceable = true
	return r
}

// cannotTell is the refusal of a step that depends on a question which a failed read leaves open.
func cannotTell(question string, read error) Refusal {
	return refuse(Unknown, nil, "cannot tell %s: %v", question, read).forceable()
}

// RefuseUnreadable returns why no command can work on a server.
func RefuseUnreadable(snapshot *clusterdns.Snapshot, server clusterdns.Part[*clusterdns.Server]) []Refusal {
	s, found := server.Get()
	switch {
	case server.Unknown():
		return []Refusal{refuse(Unknown, nil, "%v", server.Why())}
	case !found && snapshot.ClusterDNS.Absent():
		return []Refusal{refuse(NoClusterDNS, nil, "%v", server.Why())}
	case !found:
		return []Refusal{refuse(Other, nil, "%v", server.Why())}
	case s.Objects.Unknown(), s.Mode == clusterdns.UnknownMode:
		return []Refusal{refuse(Unknown, s, "%v", s.WhyUnknown())}
	}
	return nil
}

// RefuseToCallAbsent returns why a command whose subject has no podptr must not say that podptr is not installed.
func RefuseToCallAbsent(snapshot *clusterdns.Snapshot) []Refusal {
	subject := snapshot.Subject()
	if subject.Present() && snapshot.Selection != (clusterdns.Selection{}) { // the user has asked about that server alone
		return nil
	}
	refusals := RefuseBesideStandIn(snapshot)
	for _, server := range []clusterdns.Part[*clusterdns.Server]{snapshot.ClusterDNS, snapshot.Standalone} {
		switch s, found := server.Get(); {
		case s.ShouldHavePodptr():
			return []Refusal{refuse(SelectsNothing, s, "namespace %s has no DNS Service, and podptr runs behind Service %s", snapshot.Selection.Namespace, s)}
		case server.Unknown():
			refusals = append(refusals, cannotTell("whether podptr is installed", server.Why()))
		case found && s.Mode == clusterdns.UnknownMode:
			refusals = append(refusals, cannotTell("whether podptr is installed", s.WhyUnknown()))
		}
	}
	return refusals
}

// RefuseBesideStandIn returns a refusal while an emergency stand-in has the address of a standalone, whose own Service may be missing.
func RefuseBesideStandIn(snapshot *clusterdns.Snapshot) []Refusal {
	svc, found := snapshot.StandIn.Get()
	if !found {
		return nil
	}
	return []Refusal{refuse(StandInInPlace, nil, "Service %s/%s stands in for podptr at %s, so the pods that name podptr get cluster DNS's answers", svc.Namespace, svc.Name, svc.Spec.ClusterIP)}
}

// refuseUnderGitOps returns a refusal if Argo CD or Flux would revert a write to one of the objects.
func refuseUnderGitOps(reason Reason, s *clusterdns.Server, objects []metav1.Object) []Refusal {
	for _, object := range objects {
		if owner := clusterdns.OwnerOf(object); owner.Kind == clusterdns.GitOps {
			r := refuse(reason, s, "%s manages %s/%s and would revert the change", owner.Name, object.GetNamespace(), object.GetName()).forceable()
			r.Owner = owner
			return []Refusal{r}
		}
	}
	return nil
}

// refuseLosingEdits returns a refusal if the live Corefile has edits that the original lacks, and that replacing or deleting it would lose.
func refuseLosingEdits(reason Reason, s *clusterdns.Server, p *Plan) []Refusal {
	if !p.Edited {
		return nil
	}
	evidence := strings.ReplaceAll("\n"+strings.TrimSuffix(p.Drift(), "\n"), "\n", "\n  ")
	return []Refusal{refuse(reason, s, "ConfigMap %s has edits besides podptr's options, which would be lost:%s", clusterdns.Name, evidence).forceable()}
}

// notFromInstall says where a podptr that install has not made comes from.
func notFromInstall(reason Reason, s *clusterdns.Server) Refusal {
	return refuse(reason, s, "the podptr at Service %s comes from %s, and not from install", s, cmp.Or(s.Owner.Name, "manifests"))
}
