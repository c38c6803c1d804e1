package status

import (
	"cmp"
	"slices"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// newReport applies the rules of package health to a snapshot whose subject is not unknown.
func newReport(a remedy.Advisor, trace health.Trace) *Report {
	// The lists are empty and not nil, which JSON would show as null.
	report := &Report{Healthy: true, InstalledBy: "none", Route: clusterdns.RouteNone, Replicas: []Replica{}, Coverage: []Coverage{}, Problems: []Problem{}, Warnings: []string{}}
	s, found := a.Subject().Get()
	if found {
		report.Service = s.String()
		for _, o := range s.Replicas {
			report.Replicas = append(report.Replicas, row(o))
		}
		report.add(health.ServerProblems(a, s)...)
	}
	report.add(slices.Concat(health.StandIn(a), health.PodsWithoutDNS(a))...)
	if s.ShouldHavePodptr() {
		report.describePodptr(a, s, trace)
		report.describeCoverage(a)
	} else if !a.StandIn.Present() {
		report.add(remedy.NewProblem("not-installed", a.HowToInstall(), `nothing was installed by "kubectl podptr install", and no DNS pod has podptr`))
	}
	report.warn(health.Forbidden(a.Snapshot)...)
	return report
}

func (r *Report) describePodptr(a remedy.Advisor, s *clusterdns.Server, trace health.Trace) {
	r.InstalledBy = "other"
	if s.Owner.FromInstall {
		r.InstalledBy = "install"
	}
	wouldStart := !slices.ContainsFunc(r.Problems, func(p Problem) bool { return p.Code == health.CodeInvalid })
	if f := s.Corefile(); f != nil && f.HasPodptr() && wouldStart {
		r.Options = append([]string{}, f.OptionLines()...)
		r.warn(health.MissingObjects(s.MissingObjects)...)
	}
	r.warn(health.ServerWarnings(a.Snapshot, s)...)
	if s.IsStandalone() {
		r.describeRoute(a, trace)
		return
	}
	r.Route = a.Follow(clusterdns.Client{}).Kind
	if plan, err := deploy.NewPlan(a.Snapshot); err == nil && plan.ConfigMap != nil {
		if r.Drift = plan.Drift(); r.Drift == "" {
			r.inStepWith = plan.OriginalSource.ConfigMap
		}
	}
}

// describeRoute adds whether queries reach the standalone, and whether the cluster DNS on which that depends is well.
func (r *Report) describeRoute(a remedy.Advisor, trace health.Trace) {
	r.Route = health.RouteToStandalone(a.Snapshot, trace)
	r.add(health.StandaloneProblems(a, trace)...)
	r.Kind = "forwarding-capable"
	if a.Standalone.Value().Mode == clusterdns.DirectOnly {
		r.Kind = "direct-only"
	}
	r.awaitsTenants = r.Route == clusterdns.RouteDirect && len(a.Pods.Value().Clients) == 0
	if r.Route == clusterdns.RouteForwarded && trace.LoopErr != nil {
		r.warn(remedy.Warning("cannot tell whether forwarded queries go round in a loop: %v", trace.LoopErr))
	}
	if cluster, found := a.ClusterDNS.Get(); found && a.Selection == (clusterdns.Selection{}) {
		r.add(health.ServerProblems(a, cluster)...)
	}
}

func (r *Report) describeCoverage(a remedy.Advisor) {
	for _, service := range health.Coverage(a) {
		c := Coverage{Service: service.Service.String(), Members: service.Covered, Covered: service.Covered, Gaps: []Gap{}}
		for _, gap := range service.Gaps {
			c.Members += len(gap.Pods)
			c.Gaps = append(c.Gaps, Gap{gap.State, gap.Pods, gap.Why, remedy.Text(gap.Fix...)})
		}
		r.Coverage = append(r.Coverage, c)
		if r.Route != clusterdns.RouteNone { // or else one problem says it for all
			r.warn(service.Warnings()...)
		}
	}
}

func row(o *clusterdns.Observation) Replica {
	m := o.Metrics
	row := Replica{
		Pod: o.Pod.Name, Node: o.Pod.Spec.NodeName, Image: o.Container().Image, Ready: o.Ready(),
		Version: cmp.Or(m.Version, "unknown"), Podptr: "synced", Waits: m.Waits,
	}
	if o.RunsOurImage() {
		row.Version = m.Revision
	}
	switch {
	case o.MetricsErr != nil:
		row.Podptr = "unknown"
	case !m.Podptr:
		row.Podptr = "absent"
	case !m.Synced:
		row.Podptr = "syncing"
	case !m.WatchHealthy:
		row.Podptr = "stale"
	}
	if m.Synced {
		row.Members = &m.Members
	}
	return row
}
