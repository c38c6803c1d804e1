package remedy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file says when uninstall refuses, and advises it where it does not.

// The steps that take podptr out.
var (
	Uninstall        = NewKind("Run uninstall, which %s:")
	UninstallRelease = NewKind("Remove it with Helm:")
	DeleteManifests  = NewKind("Delete its manifests' objects, but for the namespace:")
	DeleteNamespace  = NewKind("Namespace %s stays, since it may hold objects of yours. To remove it, with everything in it:")
)

// RefuseUninstall returns why uninstall would not remove podptr from cluster DNS.
func (d Judge) RefuseUninstall() (refusals []Problem) {
	s := d.Cluster
	if unreadable := d.Unreadable(s); unreadable != nil {
		return unreadable
	}
	switch o := s.Objects; {
	case s.HasPodptr() && !s.MadeByInstall():
		return refusal("cluster DNS has podptr built in, and not from install",
			Say("To remove it, take out its stanza "+d.InCorefile(s)+", and only then go back to the earlier image; see "+withHelm+"."))
	case o.Original == nil:
		return refusal(o.OriginalErr.Error(), Say(`See "Break glass" in docs/install.md.`))
	case !o.Installed():
		return nil
	}
	if p, _ := refuseGitOps(s.Objects.All()); p != nil {
		p.Fix = []Step{Say(fmt.Sprintf("Instead, commit %d replicas for Deployment %s. Once those pods are ready, remove Deployment and ConfigMap %s in a later commit.",
			s.Objects.ReplicasToRestore(), s.Objects.Original.Name, clusterdns.Name))}
		refusals = append(refusals, *p)
	}
	if plan, err := deploy.NewPlan(s); err == nil { // a Corefile that only CoreDNS can read must not bar the way back
		if p := d.refuseEdits(plan); p != nil {
			refusals = append(refusals, *p)
		}
	}
	return refusals
}

// uninstall says how to run that on cluster DNS, or else what stands in its way. purpose is what it does.
func (d Judge) uninstall(purpose string) (steps []Step) {
	for _, p := range d.RefuseUninstall() {
		steps = append(steps, p.Explained()...)
	}
	if steps == nil {
		return []Step{Uninstall.Step(purpose).With(d.Command(d.Cluster, "uninstall"))}
	}
	return steps
}

// HasNoDNSPods reports whether there is no standalone, in a cluster that is meant to run no DNS pods of its own.
func (d Judge) HasNoDNSPods() bool { return d.Subject() == d.Cluster && d.hasNoClusterDNS() }

// Use is what depends on the standalone, beside the pods that were listed.
type Use struct {
	Workloads []string
	Zones     []clusterdns.Zone
	Queries   int   // within clusterdns.TrafficWindow
	Err       error // why some of this is unknown
}

// RefuseRemoval returns why uninstall would not remove the standalone.
func (d Judge) RefuseRemoval(use Use) []Problem {
	s, refusals := d.Standalone, d.dependents(use)
	m := s.Manager()
	var fix Step
	switch {
	case s.MadeByInstall() && s.ObjectsErr != nil:
		return d.Unreadable(s)
	case s.MadeByInstall():
		if p, _ := refuseGitOps(s.Objects.All()); p != nil {
			p.Fix = []Step{Say("Instead, remove its manifests from the repository, once nothing depends on it.")}
			refusals = append(refusals, *p)
		}
		return refusals
	case len(refusals) > 0: // Helm and kubectl would not ask
		fix = Say("Once nothing depends on it, uninstall prints the command that removes it.")
	case m.Kind == clusterdns.Helm:
		fix = UninstallRelease.Step().With(d.Helm("-n " + s.Service.Namespace + " uninstall " + m.Release))
	case m.Kind == clusterdns.Unmanaged:
		fix = DeleteManifests.Step().With(d.Kubectl("delete -k DIRECTORY -l "+clusterdns.StandaloneLabel)).Placeholder("DIRECTORY", "the one that you applied")
	default:
		fix = Say("Remove it there.")
	}
	return append(refusal(leftTo(s), fix), refusals...)
}

// IsInUse reports whether anything is seen to depend on the standalone.
func (d Judge) IsInUse(use Use) bool { return len(d.dependents(use)) > 0 }

// dependents returns a refusal for all that would lose its lookups without the standalone, or if that cannot be told.
func (d Judge) dependents(use Use) (refusals []Problem) {
	add := func(fix []Step, format string, args ...any) {
		refusals = append(refusals, Problem{Cause: fmt.Sprintf(format, args...), Fix: fix, Forceable: true})
	}
	if d.Pods != nil {
		if pods := slices.Concat(d.Pods.Clients, d.Pods.Listers); len(pods) > 0 {
			add([]Step{Say("First take that setting away, and any admission policy that gives it, and replace the pods.")},
				"%d pods name podptr in their dnsConfig, among them %s", len(pods), pods[0])
		}
	}
	if len(use.Workloads) > 0 {
		add([]Step{Say("First take that setting out of their pod templates.")}, "the next pods of %s would name podptr in their dnsConfig, and have no DNS", strings.Join(use.Workloads, ", "))
	}
	arrives := slices.IndexFunc(use.Zones, func(z clusterdns.Zone) bool { return z.Arrived > 0 })
	switch steps := d.disconnect(); {
	case len(steps) > 0:
		add(steps, "cluster DNS forwards to podptr, and those lookups would fail")
	case arrives >= 0:
		add([]Step{Say("If you have just taken that out of its Corefile, try again in two minutes.")},
			"cluster DNS still forwards queries about %s to podptr", clusterdns.RangeOf(use.Zones[arrives].Addr))
	case use.Err != nil:
		add(nil, "cannot tell whether anything depends on podptr: %v", use.Err)
	case use.Queries > 0:
		add([]Step{Say("First take " + d.Standalone.Address() + " out of any node cache or other resolver that names it.")},
			"%d queries have arrived at podptr within %s", use.Queries, clusterdns.TrafficWindow)
	}
	return refusals
}

// NamespaceStays is the step for the namespace that install has made for a standalone.
func NamespaceStays(c kube.CommandLine) Step {
	return DeleteNamespace.Step(clusterdns.StandaloneName).With(c.Kubectl("delete namespace " + clusterdns.StandaloneName))
}
