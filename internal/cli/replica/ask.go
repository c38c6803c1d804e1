package replica

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/miekg/dns"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// timeout bounds one exchange. It covers a tunnel's set-up and podptr's longest wait of 5 s.
const timeout = 10 * time.Second

// Ask puts one question to the replica, on a TCP connection of its own. For many
// questions, dial once and use the dns package's ExchangeWithConn.
func (r Replica) Ask(ctx context.Context, dial Dialer, name string, qtype uint16) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, r.Pod, r.DNSPort)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // on return too

	client := dns.Client{Net: "tcp", Timeout: timeout}
	reply, _, err := client.ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype), &dns.Conn{Conn: conn})
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("asking pod %s for %s %s: %w", r.Pod.Name, dns.Type(qtype), name, err)
	}
	return reply, nil
}

// Metrics is what a replica reports about itself.
type Metrics struct {
	Version  string // of CoreDNS
	Revision string // podptr's release tag, or a commit in other builds
	Podptr   bool   // whether podptr is enabled; if not, the rest is zero

	Synced       bool
	WatchHealthy bool
	Members      int
}

// Metrics reads the replica's Prometheus endpoint.
func (r Replica) Metrics(ctx context.Context, dial Dialer) (Metrics, error) {
	families, err := r.scrape(ctx, dial)
	if err != nil {
		return Metrics{}, fmt.Errorf("reading the metrics of pod %s: %w", r.Pod.Name, err)
	}
	var m Metrics
	for _, sample := range families["coredns_build_info"].GetMetric() {
		m.Version, m.Revision = label(sample, "version"), label(sample, "revision")
	}
	for _, sample := range families["coredns_plugin_enabled"].GetMetric() {
		m.Podptr = m.Podptr || label(sample, "name") == "podptr"
	}
	if !m.Podptr {
		return m, nil
	}
	gauge := func(name string) float64 {
		if samples := families["coredns_podptr_"+name].GetMetric(); len(samples) > 0 {
			return samples[0].GetGauge().GetValue()
		}
		return 0
	}
	m.Synced, m.WatchHealthy, m.Members = gauge("synced") == 1, gauge("watch_healthy") == 1, int(gauge("members"))
	return m, nil
}

func (r Replica) scrape(ctx context.Context, dial Dialer) (map[string]*dto.MetricFamily, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return dial(ctx, r.Pod, r.MetricsPort) },
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost:"+strconv.Itoa(r.MetricsPort)+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("port %d answers %s", r.MetricsPort, resp.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(resp.Body)
}

func label(sample *dto.Metric, name string) string {
	for _, l := range sample.GetLabel() {
		if l.GetName() == name {
			return l.GetValue()
		}
	}
	return ""
}
