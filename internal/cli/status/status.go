package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/installation"
)

// Inspect describes cluster DNS or, if podptr runs only beside it, that podptr. It changes nothing.
func Inspect(ctx context.Context, c *installation.Cluster) (*Report, error) {
	searching, dns := c.Namespace == "" && c.Service == "", c.Describe(ctx)
	s, err := c.Load(ctx, installation.Needs{})
	var report *Report
	switch {
	case err == nil && s.Standalone():
		return inspectStandalone(ctx, c, dns)
	case err == nil && dns.Cluster != nil:
		report = inspectServer(ctx, adviser{c, s, dns, dns.Cluster})
	case !searching || dns.Standalone == nil:
		return nil, cmp.Or(err, dns.ClusterErr)
	}

	if searching && dns.Standalone != nil && (report == nil || report.InstalledBy == "none") {
		c.TurnTo(dns.Standalone.Service)
		beside, err := inspectStandalone(ctx, c, dns)
		// Cluster DNS that is meant to have no pods, as with a cloud's DNS, is no trouble.
		if err == nil && report != nil && (len(report.Replicas) > 0 || clusterdns.Replicas(s.Original) > 0 || s.OriginalIsSetAside()) {
			beside.add(report.Problems...)
		}
		return beside, err
	}
	if report.InstalledBy == "none" {
		step, _ := advice.For(dns).WayIn()
		report.add(Problem{"not-installed", `nothing was installed by "kubectl podptr install", and no pod of Service ` + report.Service + " has podptr", step.String()})
	}
	return report, nil
}

func inspectStandalone(ctx context.Context, c *installation.Cluster, dns *clusterdns.Describer) (*Report, error) {
	s, err := c.Load(ctx, installation.Needs{})
	if err != nil || dns.Standalone == nil {
		return nil, cmp.Or(err, errors.New("the standalone's pods cannot be listed"))
	}
	report := inspectServer(ctx, adviser{c, s, dns, dns.Standalone})
	inspectRoute(ctx, dns, report)
	return report, nil
}

func inspectServer(ctx context.Context, a adviser) *Report {
	s, seen := a.state, observeAll(ctx, a.Cluster, a.server)
	report := newReport(a.server.String())
	switch {
	case s.Installed() || clusterdns.Installed(s.Service):
		report.InstalledBy, report.Route = "install", advice.Replaced
	case s.Standalone() || slices.ContainsFunc(seen, (*observation).meantToHavePodptr):
		report.InstalledBy, report.Route = "other", advice.BuiltIn
	}
	if !slices.ContainsFunc(seen, (*observation).serves) {
		report.add(Problem{"no-dns", "no pod serves DNS behind Service " + report.Service, a.restoreDNS()})
	}
	for _, o := range seen {
		report.Replicas = append(report.Replicas, o.row())
		report.add(a.corefileProblems(o)...)
		if p, ok := a.podProblem(o); ok && (p.Code != codeAbsent && p.Code != codeNoMetrics || report.InstalledBy != "none") {
			report.add(p)
		}
	}
	if f := a.server.Corefile(); f != nil && f.HasPodptr() && !report.has(codeInvalid) {
		report.Options = append([]string{}, f.OptionLines()...)
		report.Warnings = append(report.Warnings, clusterdns.MissingObjects(ctx, a.Client, f.File)...)
		if err := f.CheckDomain(); err != nil {
			report.add(Problem{"wrong-domain", err.Error(), advice.For(a.dns).Change(a.server, "--set", "podptr "+a.dns.Domain()).String()})
		}
	}
	if report.InstalledBy == "install" {
		inspectInstallation(ctx, a.Cluster, s, report)
	}
	report.Warnings = append(report.Warnings, a.newerCoreDNS()...)
	return report
}

// inspectInstallation adds how the objects that install made stand to the cluster's own.
func inspectInstallation(ctx context.Context, c *installation.Cluster, s *clusterdns.Objects, report *Report) {
	unfinished := func(cause, installFlags string) {
		report.add(Problem{"unfinished", "the installation is unfinished: " + cause,
			c.Command(s.InstallCommand()+installFlags) + " finishes it, and " + c.Command("uninstall") + " removes it."})
	}
	switch {
	case s.Deployment == nil:
		unfinished("Deployment "+s.Name+" is missing", " --image REF")
	case s.ConfigMap == nil:
		unfinished("ConfigMap "+s.Name+" is missing", "")
	case clusterdns.Replicas(s.Deployment) == 0:
		unfinished("Deployment "+s.Name+" has no replicas", "")
	case clusterdns.Replicas(s.Original) > 0:
		report.add(Problem{"stock-running",
			fmt.Sprintf("Deployment %s runs beside podptr, and etcd refuses members whose lookup it gets: an install is unfinished, or it was scaled up again", s.Original.Name),
			byInstall(c, s, "scales it to 0. If a manager or an autoscaler keeps bringing it back, see \"Platforms\" in docs/install.md", "Set its replicas to 0")})
	}
	if d := s.Deployment; d != nil {
		for _, condition := range d.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				report.add(Problem{"pod-not-ready", "Deployment " + d.Name + " cannot create pods: " + condition.Message, "Lift that quota or policy for it."})
			}
		}
	}

	if s.Standalone() {
		return
	}
	switch p, err := c.Plan(ctx, s); {
	case err != nil:
		report.add(Problem{"cannot-compare", "the Corefile cannot be compared with the cluster's own: " + err.Error(), "Mend that first, since install would stop at it too."})
	case s.ConfigMap == nil:
	case p.Drift() == "":
		report.inStepWith = p.OriginalSource.ConfigMap
	default:
		report.Drift = p.Drift()
		remedy := byInstall(c, s, "copies it again", "Put the output of "+c.Command("install --dry-run"))
		if c.RefuseEdits(p) != nil {
			remedy = "Make its edits in ConfigMap " + p.OriginalSource.ConfigMap + " too, or give them up with " + c.Command("install --force") + "."
		}
		report.add(Problem{"drift", "the Corefile has drifted from ConfigMap " + p.OriginalSource.ConfigMap, remedy})
	}
}

// byInstall returns a remedy that install carries out or, where install would refuse, a commit.
func byInstall(c *installation.Cluster, s *clusterdns.Objects, installDoes, commit string) string {
	if installation.RefuseGitOps(s.All(), "") != nil {
		return commit + " in the repository that cluster DNS comes from."
	}
	return c.Command("install") + " " + installDoes + "."
}
