package podptr

import (
	"github.com/podptr/podptr/internal/hold"

	"github.com/coredns/coredns/plugin"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	answersTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Namespace: plugin.Namespace, Subsystem: pluginName, Name: "answers_total",
		Help: "Counter of queries answered for a member, by query type.",
	}, []string{"type"})
	waitsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Namespace: plugin.Namespace, Subsystem: pluginName, Name: "waits_total",
		Help: "Counter of queries that were to wait for a starting member's address, by outcome.",
	}, []string{"outcome"})
	nameWaitsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Namespace: plugin.Namespace, Subsystem: pluginName, Name: "name_waits_total",
		Help: "Counter of A and AAAA queries that were to wait for the member that they name, by outcome.",
	}, []string{"outcome"})
	waitDuration = promauto.NewHistogram(prometheus.HistogramOpts{
		Namespace: plugin.Namespace, Subsystem: pluginName, Name: "wait_duration_seconds",
		Help:    "Histogram of the time that queries waited.",
		Buckets: []float64{.01, .05, .1, .25, .5, .75, 1, 1.5, 2, 3, 4, 5},
	})

	// Resolving the labels once makes counting cheap, and starts each series at zero for rate().
	answered  = map[uint16]prometheus.Counter{}
	waits     = map[hold.Outcome]prometheus.Counter{}
	nameWaits = map[hold.Outcome]prometheus.Counter{}

	membersDesc  = gaugeDesc("members", "The number of members.")
	startingDesc = gaugeDesc("starting_members", "The number of members that are waiting for an address.")
	syncedDesc   = gaugeDesc("synced", "1 once pods and Services have been listed and watched.")
	healthyDesc  = gaugeDesc("watch_healthy", "1 while the watches of pods and Services work.")
)

func init() {
	for _, qtype := range []uint16{dns.TypePTR, dns.TypeA, dns.TypeAAAA} {
		answered[qtype] = answersTotal.WithLabelValues(dns.TypeToString[qtype])
	}
	for _, o := range []hold.Outcome{hold.Member, hold.Other, hold.Settled, hold.Timeout, hold.Idle, hold.Assumed, hold.Announced, hold.Aborted, hold.Overflow} {
		waits[o] = waitsTotal.WithLabelValues(string(o))
	}
	for _, o := range []hold.Outcome{hold.Member, hold.Settled, hold.Timeout, hold.Aborted, hold.Overflow} {
		nameWaits[o] = nameWaitsTotal.WithLabelValues(string(o))
	}
	prometheus.MustRegister(gauges{})
}

func countHold(r hold.Result) {
	if r.Outcome != hold.None {
		waits[r.Outcome].Inc()
	}
	if r.Took != nil {
		waitDuration.Observe(r.Took.Seconds())
	}
}

func countNameHold(outcome hold.Outcome) {
	if outcome != hold.None {
		nameWaits[outcome].Inc()
	}
}

func gaugeDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(prometheus.BuildFQName(plugin.Namespace, pluginName, name), help, nil, nil)
}

// gauges reads the running plugins at each scrape. Stored gauges could be overwritten by the old
// instance during a reload, and would report a broken watch where the plugin is merely not enabled.
type gauges struct{}

func (gauges) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{membersDesc, startingDesc, syncedDesc, healthyDesc} {
		ch <- desc
	}
}

// Collect reports, of several server blocks, the largest counts and the worst state.
func (gauges) Collect(ch chan<- prometheus.Metric) {
	plugins := running.plugins()
	if len(plugins) == 0 {
		return
	}
	members, starting, synced, healthy := 0, 0, 1, 1
	for _, p := range plugins {
		m, s := p.view.Count()
		members, starting = max(members, m), max(starting, s)
		if !p.shared.index.Synced() {
			synced = 0
		}
		if !p.shared.index.Healthy() {
			healthy = 0
		}
	}
	for desc, value := range map[*prometheus.Desc]int{membersDesc: members, startingDesc: starting, syncedDesc: synced, healthyDesc: healthy} {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value))
	}
}
