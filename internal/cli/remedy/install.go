package remedy

import (
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file says how to install podptr, to install it again, and to uninstall it.

const withHelm = `"With the CoreDNS chart" in docs/helm.md`

// HowToInstall says how a cluster without podptr gets it.
func (a Advisor) HowToInstall() []Step {
	switch refusals := deploy.RefuseInstall(a.Snapshot); {
	case len(refusals) > 0 && refusals[0].Reason == deploy.Unknown:
		return append(a.Explain(refusals)[0].Explained(), a.askStatus())
	case a.StandIn.Present():
		return a.Explain(deploy.RefuseBesideStandIn(a.Snapshot))[0].Explained()
	case a.HasNoDNSPods():
		return append([]Step{Say("The cluster has no DNS pods to replace.")}, a.beside()...)
	case len(refusals) > 0:
		return a.Explain(refusals)[0].Explained()
	}
	return []Step{a.installStep(a.ClusterDNS.Value(), "puts podptr in place of cluster DNS", "")}
}

func (a Advisor) askStatus() Step {
	return Look("Have somebody who may read cluster DNS run this, which says how to install podptr there:", a.PluginCommand("status"))
}

// beside says how to use a standalone, and first how to get one if there is none.
func (a Advisor) beside() []Step {
	if a.Standalone.Present() {
		return []Step{a.NameInDNSConfig("")}
	}
	step := withImage(InstallStandalone.Step().With(a.standaloneCommand("")))
	if a.Domain() == "" {
		step = step.Note("No Corefile shows the cluster's domain. Correct it if it is not " + clusterdns.DefaultDomain + ".")
	}
	return unlessRefused(step, a.Explain(deploy.RefuseWithoutUpstream(a.Snapshot)))
}

// besideInstead offers a standalone in place of a replacement, unless s has been replaced already.
func (a Advisor) besideInstead(s *clusterdns.Server) []Step {
	if s.Objects.Value().Installed() {
		return nil
	}
	return a.beside()
}

// leaveToOwner is for an original CoreDNS that Helm or a platform would scale back up.
func (a Advisor) leaveToOwner(s *clusterdns.Server, owner clusterdns.Owner, mayForce bool) []Step {
	switch objects := s.Objects.Value(); {
	case !objects.Installed() && owner.Kind == clusterdns.Helm:
		return []Step{Say("Put podptr into its values, as " + withHelm + " says.")}
	case !objects.Installed():
		return a.beside()
	case clusterdns.Replicas(objects.Original) > 0:
		step := Uninstall.Step("leaves cluster DNS to its manager. status then names an installation method").With(a.Command(s, "uninstall"))
		return unlessRefused(step, a.Explain(deploy.RefuseUninstall(a.Snapshot)))
	case mayForce:
		return []Step{a.installStep(s, "goes ahead, since the original Deployment has stayed at 0", " --force")}
	}
	return nil
}

func (a Advisor) commitManifests(s *clusterdns.Server, owner clusterdns.Owner) Step {
	if s.IsStandalone() {
		return withImage(CommitManifests.Step(owner.Name).With(a.standaloneCommand(" --dry-run")))
	}
	return withImage(CommitManifests.Step(owner.Name).With(a.Command(s, "install --dry-run"+imageFlag(s)))).
		Note(fmt.Sprintf("Once the pods of %s are ready, set the replicas of %s to 0 in a later commit.", clusterdns.Name, s.Objects.Value().Original.Name))
}

// Reinstall says how to run install again for what it has made, or else what stands in its way. purpose is what that does.
func (a Advisor) Reinstall(s *clusterdns.Server, purpose string) []Step {
	refuse := deploy.RefuseInstall
	if s.IsStandalone() {
		refuse = deploy.RefuseStandalone
	}
	return unlessRefused(a.installStep(s, purpose, ""), a.Explain(refuse(a.Snapshot)))
}

func (a Advisor) installStep(s *clusterdns.Server, purpose, flags string) Step {
	if s.IsStandalone() {
		return withImage(Install.Step(purpose).With(a.standaloneCommand(flags)))
	}
	return withImage(Install.Step(purpose).With(a.Command(s, "install"+flags+imageFlag(s))))
}

func (a Advisor) standaloneCommand(flags string) string {
	args := "install --standalone" + flags + imageFlag(a.Standalone.Value())
	if a.Domain() == "" {
		args += " --cluster-domain " + clusterdns.DefaultDomain
	}
	if cluster, found := a.ClusterDNS.Get(); found && a.Selection != (clusterdns.Selection{}) && a.Subject().Value() == cluster { // the search may not find it
		args += " --service " + cluster.String()
	}
	return a.PluginCommand(args)
}

// imageFlag is empty if s, which may be nil, has an image to keep.
func imageFlag(s *clusterdns.Server) string {
	if s != nil && s.Objects.Present() && s.Objects.Value().Deployment != nil {
		return ""
	}
	return " --image " + deploy.ExampleImage
}

func withImage(step Step) Step {
	return step.Placeholder("REGISTRY", "the one to which you have pushed podptr's image")
}

// NamespaceStays is the step for the namespace that install has made for a standalone.
func NamespaceStays(c kube.CommandLine) Step {
	return DeleteNamespace.Step(clusterdns.StandaloneName).With(c.Kubectl("delete namespace " + clusterdns.StandaloneName))
}
