package status

import (
	"context"
	"errors"
	"time"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/kube/poll"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// waitInterval is the pause between two looks of --wait.
const waitInterval = 2 * time.Second

// Await inspects until the report is healthy. If ctx ends first, it returns the last report that is complete, if any is, and why it stopped.
func Await(ctx context.Context, c *dnscmd.Env) (last *Report, _ error) {
	err := poll.Until(ctx, waitInterval, func(ctx context.Context) error {
		report, err := Inspect(ctx, c)
		if err == nil || ctx.Err() == nil { // a look that was cut short says nothing new
			last = report
		}
		if err == nil && !report.Healthy {
			return errors.New("podptr is not healthy")
		}
		return err
	})
	return last, err
}

// Inspect describes cluster DNS or, if podptr runs only beside it, that podptr. It changes nothing.
func Inspect(ctx context.Context, c *dnscmd.Env) (*Report, error) {
	snapshot, err := clusterdns.Load(ctx, c.Cluster, c.Selection, clusterdns.Scope{Health: true, AllPods: true})
	if err != nil {
		return nil, err
	}
	if err := whyNoVerdict(snapshot); err != nil {
		return nil, err
	}
	var trace health.Trace
	if snapshot.Subject().Value().IsStandalone() {
		trace = traceRoute(ctx, clusterdns.NewProber(c.Cluster, snapshot), snapshot)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return newReport(remedy.For(snapshot), trace), nil
}

// whyNoVerdict returns the read without which the report would be a guess, or nil.
func whyNoVerdict(snapshot *clusterdns.Snapshot) error {
	subject := snapshot.Subject()
	s, found := subject.Get()
	if subject.Unknown() {
		return subject.Why()
	}
	if found && s.WhyUnknown() != nil {
		return s.WhyUnknown()
	}
	if !s.ShouldHavePodptr() && !snapshot.StandIn.Present() {
		if refusals := deploy.RefuseToCallAbsent(snapshot); len(refusals) > 0 {
			return errors.New(remedy.For(snapshot).Explain(refusals)[0].String())
		}
	}
	return nil
}

// traceRoute asks along the way to the standalone.
func traceRoute(ctx context.Context, prober clusterdns.Prober, snapshot *clusterdns.Snapshot) health.Trace {
	trace := health.Trace{Zones: prober.TraceZones(ctx)}
	// Neither the direct route nor a direct-only standalone depends on the nodes' resolver.
	standalone := snapshot.Standalone.Value()
	route, ready := health.RouteToStandalone(snapshot, trace), standalone.Ready()
	if len(ready) > 0 && standalone.Mode == clusterdns.ForwardingCapable && (route == clusterdns.RouteForwarded || route == clusterdns.RouteNone) {
		trace.NodesAskClusterDNS, trace.LoopErr = prober.NodesAskClusterDNS(ctx, ready[0].Replica)
	}
	return trace
}
