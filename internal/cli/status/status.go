package status

import (
	"cmp"
	"context"
	"slices"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Inspect describes cluster DNS or, if podptr runs only beside it, that podptr. It changes nothing.
func Inspect(ctx context.Context, c *dnscmd.Env) (*Report, error) {
	dns := c.Describe(ctx)
	judge, s := remedy.For(dns), dns.Subject()
	// The lists are empty and not nil, which JSON would show as null.
	report := &Report{Healthy: true, InstalledBy: "none", Route: remedy.None, Replicas: []Replica{}, Problems: []Problem{}, Warnings: []string{}}
	if s == nil && judge.HasNoDNSPods() {
		report.add(judge.NotInstalled())
		return report, nil
	}
	if err := cmp.Or(c.Guard(judge.Unreadable(s)), dns.SamplePods(ctx)); err != nil {
		return nil, err
	}
	if dns.Cluster != nil {
		dns.Examine(ctx, dns.Cluster)
	}
	if s.IsStandalone() {
		dns.Examine(ctx, s)
	}

	report.Service = s.String()
	for _, o := range s.Replicas {
		report.Replicas = append(report.Replicas, row(o))
	}
	report.add(judge.ServerProblems(s)...)
	switch {
	case s.MadeByInstall():
		report.InstalledBy = "install"
	case s.MeantToHavePodptr():
		report.InstalledBy = "other"
	default:
		report.add(judge.NotInstalled())
		return report, nil
	}
	if f := s.Corefile(); f != nil && f.HasPodptr() && !slices.ContainsFunc(report.Problems, func(p Problem) bool { return p.Code == remedy.CodeInvalid }) {
		report.Options = append([]string{}, f.OptionLines()...)
		report.warn(remedy.MissingObjects(dns.MissingObjects(ctx, f.File))...)
	}
	report.warn(judge.ServerWarnings(s)...)
	if s.IsStandalone() {
		inspectRoute(ctx, dns, report)
		return report, nil
	}
	report.Route = judge.Follow("", dns.SomePodAddress()).Kind
	if plan, err := deploy.NewPlan(s); err == nil && plan.ConfigMap != nil {
		if report.Drift = plan.Drift(); report.Drift == "" {
			report.inStepWith = plan.OriginalSource.ConfigMap
		}
	}
	return report, nil
}

// inspectRoute asks along the way to the standalone, and adds whether queries reach it.
func inspectRoute(ctx context.Context, dns *clusterdns.Describer, report *Report) {
	judge, trace := remedy.For(dns), remedy.Trace{Err: dns.ListPods(ctx)}
	if trace.Err == nil {
		trace.Zones = dns.TraceZones(ctx)
	}
	// The direct route does not depend on the nodes' resolver.
	if ready := dns.Standalone.Ready(); len(ready) > 0 && trace.Err == nil && (judge.Forwarded(trace) || len(dns.Pods.Clients) == 0) {
		trace.NodesAskClusterDNS, trace.LoopErr = dns.NodesAskClusterDNS(ctx, ready[0].Replica)
	}
	route, problems := judge.RouteToStandalone(trace)
	report.Route = route
	if report.add(problems...); route != remedy.None {
		report.warn(judge.EtcdWarnings()...)
	}
	if dns.Cluster != nil && dns.Where == (clusterdns.Where{}) {
		report.add(judge.ServerProblems(dns.Cluster)...)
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
