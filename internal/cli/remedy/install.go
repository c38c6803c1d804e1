package remedy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
)

// This file says when install refuses, and advises it where it does not.

// The steps that bring podptr in.
var (
	Install           = NewKind("Run install, which %s:")
	InstallStandalone = NewKind("Run podptr beside cluster DNS, and then take the step that this prints:")
	CommitManifests   = NewKind("Commit the manifests that this prints to the repository of %s:")
)

const withHelm = `"With the CoreDNS chart" in docs/helm.md`

// RefuseInstall returns why install would not replace cluster DNS, or upgrade what it has put there.
func (d Judge) RefuseInstall() (refusals []Problem) {
	s := d.Cluster
	if unreadable := d.Unreadable(s); unreadable != nil {
		return unreadable
	}
	o, instead := s.Objects, d.beside()
	if o.Installed() {
		instead = nil
	}
	plan, err := deploy.NewPlan(s)
	switch {
	case err != nil && s.HasPodptr() && !s.MadeByInstall():
		return refusal("cluster DNS has podptr built in already, and not from install")
	case err != nil && o.Original == nil && o.Installed():
		return refusal(err.Error(), Say(`Restore that Deployment first, as "Break glass" in docs/install.md says.`))
	case err != nil && o.Installed():
		return refusal(err.Error(), Say("Correct that ConfigMap first."))
	case err != nil:
		return refusal(err.Error(), instead...)
	}
	var hard []Problem
	if s.Autoscaler.Name != "" {
		hard = append(hard, Problem{
			Cause: fmt.Sprintf("the autoscaler %s scales Deployment %s, which is to stay at 0", s.Autoscaler.Name, o.Original.Name),
			Fix:   slices.Concat(instead, []Step{Say(`To replace cluster DNS, first point the autoscaler at ` + clusterdns.Name + `, as "Autoscalers" in docs/install.md says.`)}),
		})
	}
	if len(s.AccountLacks) > 0 {
		hard = append(hard, Problem{
			Cause: fmt.Sprintf("podptr needs the ServiceAccount of Deployment %s/%s to be allowed to %s", o.Namespace, s.Deployment.Name, strings.Join(s.AccountLacks, " and ")),
			Fix:   slices.Concat(instead, []Step{Say("To replace cluster DNS, first add that to its ClusterRole.")}),
		})
	}
	force := func(purpose string) []Step {
		if len(hard) > 0 {
			return nil
		}
		return []Step{d.installStep(s, purpose, " --force")}
	}

	if m := clusterdns.ManagerOf(o.Original); m.Kind == clusterdns.Platform || m.Kind == clusterdns.Helm {
		p := Problem{Cause: fmt.Sprintf("%s manages Deployment %s/%s and would scale it back up", m.Name, o.Namespace, o.Original.Name), Fix: instead, Forceable: true}
		switch {
		case o.Installed() && clusterdns.Replicas(o.Original) == 0:
			p.Fix = force("goes ahead, since that has not happened")
		case o.Installed():
			p.Fix = d.uninstall("leaves cluster DNS to its manager. status then names the way in")
		case m.Kind == clusterdns.Helm:
			p.Fix = []Step{Say("Put podptr into its values, as " + withHelm + " says.")}
		}
		refusals = append(refusals, p)
	}
	refusals = append(refusals, hard...)
	if p, m := refuseGitOps(o.All()); p != nil {
		p.Fix = []Step{withImage(CommitManifests.Step(m.Name).With(d.Command(s, "install --dry-run"+imageFlag(s)))).
			Note(fmt.Sprintf("Once the pods of %s are ready, set the replicas of %s to 0 in a later commit.", clusterdns.Name, o.Original.Name))}
		refusals = append(refusals, *p)
	}
	if p := d.refuseEdits(plan); p != nil {
		p.Fix = append(p.Fix, force("gives those edits up")...)
		refusals = append(refusals, *p)
	}
	return refusals
}

// RefuseStandalone returns why install --standalone would not make or upgrade a standalone.
func (d Judge) RefuseStandalone() []Problem {
	s := d.Standalone
	switch {
	case d.Cluster == nil && !d.hasNoClusterDNS() && !d.isForbidden():
		return d.Unreadable(nil)
	case s == nil:
		return nil
	case !s.MadeByInstall():
		return refusal(leftTo(s), Say("To change its image, do so there."))
	case s.ObjectsErr != nil:
		return d.Unreadable(s)
	}
	if _, err := deploy.StandaloneTarget(s.Objects, deploy.StandaloneOptions{Image: deploy.ExampleImage, Domain: clusterdns.DefaultDomain}); err != nil {
		return refusal(err.Error(), Say("Correct that first."))
	}
	p, m := refuseGitOps(s.Objects.All())
	if p == nil {
		return nil
	}
	p.Fix = []Step{withImage(CommitManifests.Step(m.Name).With(d.standaloneCommand(" --dry-run")))}
	return []Problem{*p}
}

// leftTo says where a podptr that install has not made comes from.
func leftTo(s *clusterdns.Server) string {
	return fmt.Sprintf("the podptr at Service %s comes from %s, and not from install", s, cmp.Or(s.Manager().Name, "manifests"))
}

// refuseGitOps returns a refusal, still without its fix, if Argo CD or Flux would revert a write to one of the objects.
func refuseGitOps(objects []metav1.Object) (*Problem, clusterdns.Manager) {
	for _, object := range objects {
		if m := clusterdns.ManagerOf(object); m.Kind == clusterdns.GitOps {
			return &Problem{Cause: fmt.Sprintf("%s manages %s/%s and would revert the change", m.Name, object.GetNamespace(), object.GetName()), Forceable: true}, m
		}
	}
	return nil, clusterdns.Manager{}
}

// refuseEdits returns a refusal if the live Corefile has edits that the original lacks, and that replacing or deleting it would lose.
func (d Judge) refuseEdits(p *deploy.Plan) *Problem {
	if !p.Edited {
		return nil
	}
	name := p.OriginalSource.ConfigMap
	return &Problem{
		Cause:     fmt.Sprintf("ConfigMap %s has edits besides podptr's options, which would be lost:\n%s", clusterdns.Name, strings.TrimSuffix(p.Drift(), "\n")),
		Fix:       []Step{Say("To keep them, make them in ConfigMap " + name + " too (" + d.kubectlAt(d.Cluster, "edit configmap "+name) + ").")},
		Forceable: true,
	}
}

// WayIn says how a cluster without podptr gets it.
func (d Judge) WayIn() []Step {
	switch refusals := d.RefuseInstall(); {
	case d.isForbidden():
		return []Step{d.askStatus()}
	case d.hasNoClusterDNS():
		return append([]Step{Say("The cluster has no DNS pods to replace.")}, d.beside()...)
	case len(refusals) > 0:
		return refusals[0].Explained()
	}
	return []Step{d.installStep(d.Cluster, "puts podptr in place of cluster DNS", "")}
}

func (d Judge) askStatus() Step {
	return Look("Have somebody who may read cluster DNS run this, which says how to install podptr there:", d.PluginCommand("status"))
}

// NotInstalled is the problem of a cluster that has no podptr.
func (d Judge) NotInstalled() Problem {
	return problem("not-installed", d.WayIn(), `nothing was installed by "kubectl podptr install", and no DNS pod has podptr`)
}

// beside says how to use a standalone, and first how to get one if there is none.
func (d Judge) beside() []Step {
	if d.Standalone != nil {
		return []Step{d.NameInDNSConfig("")}
	}
	step := withImage(InstallStandalone.Step().With(d.standaloneCommand("")))
	if d.Domain() == "" {
		step = step.Note("No Corefile shows the cluster's domain. Correct it if it is not " + clusterdns.DefaultDomain + ".")
	}
	return []Step{step}
}

// reinstall says how to run install again for what it has made, or else what stands in its way. purpose is what that does.
func (d Judge) reinstall(s *clusterdns.Server, purpose string) (steps []Step) {
	refuse := d.RefuseInstall
	if s.IsStandalone() {
		refuse = d.RefuseStandalone
	}
	for _, p := range refuse() {
		steps = append(steps, p.Explained()...)
	}
	if steps == nil {
		return []Step{d.installStep(s, purpose, "")}
	}
	return steps
}

func (d Judge) installStep(s *clusterdns.Server, purpose, flags string) Step {
	if s.IsStandalone() {
		return withImage(Install.Step(purpose).With(d.standaloneCommand(flags)))
	}
	return withImage(Install.Step(purpose).With(d.Command(s, "install"+flags+imageFlag(s))))
}

func (d Judge) standaloneCommand(flags string) string {
	args := "install --standalone" + flags + imageFlag(d.Standalone)
	if d.Domain() == "" {
		args += " --cluster-domain " + clusterdns.DefaultDomain
	}
	if d.Cluster != nil && d.Where != (clusterdns.Where{}) && d.Subject() == d.Cluster { // the search may not find it
		args += " --service " + d.Cluster.String()
	}
	return d.PluginCommand(args)
}

// imageFlag is empty if s, which may be nil, has an image to keep.
func imageFlag(s *clusterdns.Server) string {
	if s != nil && s.Objects != nil && s.Objects.Deployment != nil {
		return ""
	}
	return " --image " + deploy.ExampleImage
}

func withImage(step Step) Step {
	return step.Placeholder("REGISTRY", "the one to which you have pushed podptr's image")
}

// InstallWarnings returns what may go wrong with a replacement, but is no ground for a refusal. Whether
// a Corefile starts, for one, is for the trial pod to show, since the image may be a build with other plugins.
func (d Judge) InstallWarnings(p *deploy.Plan, target *deploy.Target) (warnings []Problem) {
	for _, fault := range p.OriginalSource.Corefile.UnknownDirectives(nil) {
		warnings = append(warnings, problem("", nil, "the new Corefile will not start until you correct ConfigMap %s, %v", p.OriginalSource.ConfigMap, fault))
	}
	if fault := cmp.Or(target.Corefile.CheckStanzas(), target.Corefile.CheckDomain()); fault != nil {
		warnings = append(warnings, problem("", d.Repair(d.Cluster), "podptr's options have a fault, which the new Corefile takes over: %v", fault))
	}
	rewriteFirstSince, image := version.MustParseGeneric("1.14.2"), p.OriginalSource.Container().Image
	if release := clusterdns.ReleaseIn(image); p.Deployment == nil && target.Corefile.HasACLAndRewrite() && (release == nil || release.LessThan(rewriteFirstSince)) {
		warnings = append(warnings, problem("", nil, "CoreDNS before %s runs acl ahead of rewrite, and podptr's image runs rewrite first. "+
			"In place of %s, acl's rules will see the rewritten names", rewriteFirstSince, image))
	}
	return warnings
}
