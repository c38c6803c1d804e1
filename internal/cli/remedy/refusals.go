package remedy

import (
	"fmt"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
)

// Explain gives each of a command's refusals its fix.
func (a Advisor) Explain(refusals []deploy.Refusal) (problems []Problem) {
	for _, r := range refusals {
		problems = append(problems, Problem{Cause: r.Cause, Fix: a.fixFor(r, deploy.Forceable(refusals))})
	}
	return problems
}

// fixFor is the table of fixes for refusals. mayForce says that --force would overcome all of the command's.
func (a Advisor) fixFor(r deploy.Refusal, mayForce bool) []Step {
	s := r.Server
	switch r.Reason {
	case deploy.NoClusterDNS:
		return a.beside()
	case deploy.SelectsNothing:
		return []Step{Say("Leave out -n, which names the namespace of DNS and not that of etcd.")}
	case deploy.StandInInPlace:
		return []Step{EndStandIn()}
	case deploy.NotInstalled:
		return a.HowToInstall()
	case deploy.InvalidObject:
		return []Step{Say("Correct that object first (" + a.KubectlAt(s, "edit configmap "+s.Objects.Value().Name) + ").")}
	case deploy.OriginalMissing:
		return []Step{Say(`Restore that Deployment first, as "Emergency rollback" in docs/install.md says.`)}
	case deploy.InstallLosesEdits, deploy.UninstallLosesEdits:
		original := s.OriginalSource.ConfigMap
		steps := []Step{Say("To keep them, make them in ConfigMap " + original + " too (" + a.KubectlAt(s, "edit configmap "+original) + ").")}
		if r.Reason == deploy.InstallLosesEdits && mayForce {
			steps = append(steps, a.installStep(s, "gives those edits up", " --force"))
		}
		return steps
	case deploy.CorefileNotFound:
		return a.beside()

	case deploy.Autoscaled:
		return append(a.besideInstead(s), Say(`To replace cluster DNS, first point the autoscaler at `+clusterdns.Name+`, as "Autoscalers" in docs/install.md says.`))
	case deploy.AccountLacksRights:
		return append(a.besideInstead(s), Say("To replace cluster DNS, first add those rights to its ClusterRole."))
	case deploy.OriginalIsManaged:
		return a.leaveToOwner(s, r.Owner, mayForce)
	case deploy.InstallUnderGitOps:
		return []Step{a.commitManifests(s, r.Owner)}
	case deploy.UpgradeElsewhere:
		return []Step{Say("Change the image where that standalone comes from.")}
	case deploy.UpstreamDown:
		return []Step{Say(`Bring cluster DNS back first. If the cluster is meant to have no DNS pods, see "What the standalone answers" in docs/install.md.`)}
	case deploy.NotForwardingCapable:
		return a.AllowForwarding()
	case deploy.KindChangeLosesEdits:
		return []Step{Say("Note your edits, go ahead with --force, and then make them again (" + a.KubectlAt(s, "edit configmap "+s.OwnSource.ConfigMap) + ").")}
	case deploy.CannotForward:
		if a.Standalone.Present() {
			return []Step{a.NameInDNSConfig("")}
		}
		return []Step{Say("Use the direct route, in which the etcd pods' dnsConfig names podptr: leave out --route forward.")}

	case deploy.ChangeElsewhere:
		return a.Change(s, r.Edits)
	case deploy.Unfinished:
		return a.Reinstall(s, "finishes it")
	case deploy.CorefileReplaced:
		return []Step{Say("First give the Deployment that Corefile again.")}

	case deploy.RemoveBuiltIn:
		return []Step{Say("To remove it, take out its stanza " + a.InCorefile(s) + ", and only then go back to the earlier image; see " + withHelm + ".")}
	case deploy.UninstallUnderGitOps:
		objects := s.Objects.Value()
		return []Step{Say(fmt.Sprintf("Instead, commit %d replicas for Deployment %s. Once those pods are ready, remove Deployment and ConfigMap %s in a later commit.",
			objects.ReplicasToRestore(), objects.Original.Name, clusterdns.Name))}
	case deploy.RemoveElsewhere:
		return []Step{a.byOwner(s).remove}
	case deploy.RemoveLater:
		return []Step{Say("Once nothing depends on the standalone, uninstall prints the command that removes it.")}
	case deploy.PodsDepend:
		return []Step{Say("First remove any admission policy that gives pods that dnsConfig, and replace the pods without it. uninstall --dry-run lists all the pods.")}
	case deploy.WorkloadsDepend:
		return []Step{Say("First take the dnsConfig out of those pod templates.")}
	case deploy.ZoneForwarded:
		return a.TakeZonesBack()
	case deploy.ZoneStillForwarded:
		return []Step{Say("If you have just removed the zone from the Corefile of cluster DNS, try again in two minutes.")}
	case deploy.QueriesArrive:
		return []Step{Say("First take " + s.Address() + " out of any node cache or other resolver that names it.")}
	}
	return nil
}

// unlessRefused returns step, or else what stands in the way of its command.
func unlessRefused(step Step, refusals []Problem) (steps []Step) {
	for _, p := range refusals {
		steps = append(steps, p.Explained()...)
	}
	if steps == nil {
		return []Step{step}
	}
	return steps
}
