package clusterdns

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/scrape"
)

const defaultMetricsPort = 9153

// Metrics is what a replica reports about itself.
type Metrics struct {
	Version       string         // of CoreDNS
	Revision      string         // podptr's release tag, or a commit in other builds
	Plugins       []string       // those that are enabled and handle queries
	FailedReloads int            // since the process began
	Queries       map[string]int // since the process began, by type
	Podptr        bool           // whether podptr is enabled; if not, the rest is zero
	Synced        bool
	WatchHealthy  bool
	Members       int
	Waits         map[string]int // since the process began, by outcome
}

// Metrics reads the replica's Prometheus endpoint. f is its Corefile, or nil if that is unknown.
func (r Replica) Metrics(ctx context.Context, dial kube.Dialer, f *corefile.File) (Metrics, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	page, err := scrape.Fetch(ctx, func(ctx context.Context) (net.Conn, error) { return dial(ctx, r.Pod, r.metricsPort(f)) })
	if err != nil {
		return Metrics{}, fmt.Errorf("reading the metrics of pod %s: %w", r.Pod.Name, err)
	}
	m := Metrics{Queries: map[string]int{}}
	for _, sample := range page.Named("coredns_build_info") {
		m.Version, m.Revision = string(sample.Metric["version"]), string(sample.Metric["revision"])
	}
	for _, sample := range page.Named("coredns_plugin_enabled") {
		m.Plugins = append(m.Plugins, string(sample.Metric["name"]))
	}
	for _, sample := range page.Named("coredns_reload_failed_total") {
		m.FailedReloads = int(sample.Value)
	}
	for _, sample := range page.Named("coredns_dns_requests_total") {
		m.Queries[string(sample.Metric["type"])] += int(sample.Value)
	}
	if m.Podptr = slices.Contains(m.Plugins, "podptr"); !m.Podptr {
		return m, nil
	}
	gauge := func(name string) int {
		value, _ := page.Value("coredns_podptr_" + name) // absent, and so 0, while podptr starts
		return int(value)
	}
	m.Synced, m.WatchHealthy, m.Members = gauge("synced") == 1, gauge("watch_healthy") == 1, gauge("members")
	m.Waits = map[string]int{}
	for _, sample := range page.Named("coredns_podptr_waits_total") {
		m.Waits[string(sample.Metric["outcome"])] = int(sample.Value)
	}
	return m, nil
}

// metricsPort trusts the Corefile first: a port named "metrics" may be a proxy's, as on OpenShift.
func (r Replica) metricsPort(f *corefile.File) int {
	if f != nil && f.MetricsPort() != 0 {
		return f.MetricsPort()
	}
	return cmp.Or(namedPort(&r.Pod.Spec, "metrics"), defaultMetricsPort)
}
