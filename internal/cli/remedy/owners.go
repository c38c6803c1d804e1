package remedy

import (
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/deploy"
)

// ownerFixes say how a change to one server lasts.
type ownerFixes struct {
	// inCorefile is where to edit the Corefile, in words that begin with "in".
	inCorefile string
	// setOptions makes edits to podptr's options, which turn the Corefile into edited.
	setOptions func(edits corefile.Edits, edited *corefile.File) []Step
	// allowForwarding makes a direct-only standalone forwarding-capable.
	allowForwarding func() []Step
	// remove is for a standalone on which nothing depends.
	remove Step
}

// byOwner is the table of fixes by a server's owner and mode.
func (a Advisor) byOwner(s *clusterdns.Server) ownerFixes {
	owner := s.Owner
	fixes := ownerFixes{inCorefile: "in the Corefile", remove: Say("Remove the standalone where it comes from.")}
	if source := s.Source(); source != nil {
		fixes.inCorefile += " (" + a.KubectlAt(s, "edit configmap "+source.ConfigMap) + ")"
	}
	fixes.setOptions = func(_ corefile.Edits, edited *corefile.File) []Step {
		if s.IsStandalone() && s.Service.Labels["helm.sh/chart"] != "" { // rendered by somebody other than Helm
			return []Step{Say("Give podptr's chart the values " + strings.Join(chartValues(edited), " and ") + ", in the repository that it comes from.")}
		}
		return []Step{ReplaceStanza.Step(a.InCorefile(s)).With(edited.Stanza())}
	}
	fixes.allowForwarding = func() []Step {
		if s.Service.Labels["helm.sh/chart"] != "" {
			return []Step{Say("Make it forwarding-capable: set the value clusterDNS of podptr's chart to " + a.ClusterDNS.Value().Address() + ".")}
		}
		return []Step{Say("Make it forwarding-capable: apply deploy/standalone in place of deploy/direct.")}
	}
	if owner.FromInstall {
		fixes.allowForwarding = func() []Step {
			step := withImage(Install.Step("makes it forwarding-capable, and prints any step that remains").With(a.standaloneCommand(" --route forward")))
			return unlessRefused(step, a.Explain(slices.Concat(deploy.RefuseStandalone(a.Snapshot), deploy.RefuseKindChange(a.Snapshot, clusterdns.ForwardingCapable, nil), deploy.RefuseForward(a.Snapshot))))
		}
	}

	switch owner.Kind {
	case clusterdns.Install:
		if s.Mode == clusterdns.Replacement && s.OriginalSource != nil {
			fixes.inCorefile = "in ConfigMap " + s.OriginalSource.ConfigMap + ", which install then copies"
		}
		fixes.setOptions = func(edits corefile.Edits, _ *corefile.File) []Step {
			return unlessRefused(configureStep(a.Command(s, "configure"+configureFlags(edits))), a.Explain(deploy.RefuseUnfinished(s)))
		}
	case clusterdns.Helm:
		fixes.inCorefile = "in the values of " + owner.Name
		fixes.remove = UninstallRelease.Step().With(a.Helm("-n " + s.Service.Namespace + " uninstall " + owner.Release))
		if s.IsStandalone() {
			fixes.setOptions = func(_ corefile.Edits, edited *corefile.File) []Step { return []Step{a.upgradeRelease(s, edited)} }
		}
	case clusterdns.GitOps:
		fixes.inCorefile = "in the Corefile in the repository of " + owner.Name
		fixes.remove = Say("Remove its manifests from the repository of " + owner.Name + ", once nothing depends on it.")
	case clusterdns.Platform:
		fixes.inCorefile = "in the settings of " + owner.Name
	case clusterdns.Manifests:
		if s.IsStandalone() {
			fixes.inCorefile = "in the Corefile of the kustomization that Service " + s.String() + " comes from, and apply that again"
		}
		fixes.remove = DeleteManifests.Step().With(a.Kubectl("delete -k DIRECTORY -l "+clusterdns.StandaloneLabel)).Placeholder("DIRECTORY", "the one that you applied")
	}
	return fixes
}

// AllowForwarding says how the direct-only standalone becomes one to which cluster DNS may forward.
func (a Advisor) AllowForwarding() []Step { return a.byOwner(a.Standalone.Value()).allowForwarding() }

// InCorefile says where an edit to the server's Corefile lasts, in words that begin with "in". It accepts nil.
func (a Advisor) InCorefile(s *clusterdns.Server) string {
	if s.Source() == nil {
		return "in the Corefile"
	}
	return a.byOwner(s).inCorefile
}
