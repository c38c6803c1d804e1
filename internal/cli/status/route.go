package status

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// inspectRoute asks along the way to a standalone, and adds whether queries reach it.
func inspectRoute(ctx context.Context, dns *clusterdns.Describer, report *Report) {
	unknown := func(err error) {
		report.Route = advice.Unknown
		report.add(Problem{"route-unknown", "cannot tell whether queries reach podptr: " + err.Error(), "You need to list pods in all namespaces, and to port-forward to those of cluster DNS."})
	}
	if err := dns.ListPods(ctx); err != nil {
		unknown(err)
		return
	}
	report.Route = advice.None
	if len(dns.Pods.Clients) > 0 {
		report.Route = advice.Direct
	}
	var steps []string
	for _, step := range advice.For(dns).Connect("NAMESPACE", netip.Addr{}) {
		steps = append(steps, step.String())
	}
	connect := strings.Join(steps, "\n")

	var unreached []string
	for _, addr := range dns.OnePerZone() {
		route := dns.ZoneOf(addr)
		if dns.Standalone.Is(route.Upstreams...) {
			report.Route = advice.Forwarded
		}
		if len(dns.Standalone.Ready()) == 0 || len(dns.Cluster.Ready()) == 0 { // there is nobody to ask, or to count
			if !dns.Standalone.Is(route.Upstreams...) {
				unreached = append(unreached, clusterdns.RangeOf(addr).String())
			}
			continue
		}
		switch asked, arrived, err := dns.Arrivals(ctx, addr); {
		case err != nil && report.Route == advice.Direct: // nothing depends on cluster DNS
		case err != nil:
			unknown(err)
			return
		case arrived >= asked:
			report.Route = advice.Forwarded
		case dns.Standalone.Is(route.Upstreams...):
			report.add(Problem{"no-route", fmt.Sprintf("the Corefile of cluster DNS forwards %s to podptr, but the query of only %d of its %d replicas arrived there", route.Zone, arrived, asked),
				"Cluster DNS loads a change within two minutes, if its Corefile has reload. If it has had that time, restart its pods, and see that no network policy keeps them from podptr's port 53."})
		case route.Plugin == "forward":
			report.add(Problem{"zone-elsewhere", fmt.Sprintf("cluster DNS forwards %s, which has pods' addresses, to %s, and podptr is at %s",
				route.Zone, strings.Join(route.Upstreams, " "), dns.Standalone.Address()), connect})
		default:
			unreached = append(unreached, clusterdns.RangeOf(addr).String())
		}
	}
	unreached = slices.Compact(unreached)
	switch forwardsSome := report.Route == advice.Forwarded || len(advice.For(dns).Disconnect()) > 0; {
	case len(unreached) > 0 && forwardsSome:
		report.add(Problem{"range-missing", "cluster DNS forwards a zone to podptr, but not that of the pods in " + strings.Join(unreached, " and "), connect})
	case report.Route == advice.None && !report.has("zone-elsewhere"):
		report.add(Problem{"no-route", "no query reaches podptr: cluster DNS forwards no zone to it, and no pod names it in dnsConfig", connect})
	}
	if report.Route == advice.Forwarded {
		for _, gap := range advice.Follow(ctx, dns, "", netip.Addr{}).ForwarderProblems() {
			report.add(Problem{"forwarder-not-listed", gap.Cause, gap.Fix.String()})
		}
	}
}
