// Package scrape reads a page of Prometheus metrics.
package scrape

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// A Page holds the samples of one scrape.
type Page model.Vector

// Fetch reads /metrics over the connection that dial opens.
func Fetch(ctx context.Context, dial func(context.Context) (net.Conn, error)) (Page, error) {
	transport := &http.Transport{
		DisableKeepAlives: true,
		// The context that the transport passes does not end with the request's.
		DialContext: func(context.Context, string, string) (net.Conn, error) { return dial(ctx) },
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/metrics", nil)
	if err != nil {
		return nil, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("/metrics answers %s", resp.Status)
	}
	return Parse(resp.Body)
}

// Parse reads Prometheus's text format.
func Parse(text io.Reader) (Page, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(text)
	if err != nil {
		return nil, err
	}
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	return Page(samples), err
}

// Named returns the samples of one metric.
func (p Page) Named(name string) model.Vector {
	return slices.DeleteFunc(slices.Clone(model.Vector(p)), func(s *model.Sample) bool {
		return string(s.Metric[model.MetricNameLabel]) != name
	})
}

// Value returns one series, written with all its labels, such as `waits_total{outcome="member"}`.
func (p Page) Value(series string) (float64, error) {
	want, err := Parse(strings.NewReader(series + " 0\n"))
	if err != nil {
		return 0, err
	}
	for _, s := range p {
		if s.Metric.Equal(want[0].Metric) {
			return float64(s.Value), nil
		}
	}
	return 0, fmt.Errorf("there is no series %s", series)
}
