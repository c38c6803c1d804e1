package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/kube/scrape"
)

// metricsOf scrapes one of the DNS pods.
func metricsOf(t *testing.T) scrape.Page {
	t.Helper()
	address := user.Kubectl(t, inSystem, "get", "pods", "--output=jsonpath={.items[0].status.podIP}")
	page, err := scrape.Fetch(t.Context(), func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(address, "9153"))
	})
	rig.Check(t, err)
	return page
}

func wantGoMemoryLimit(t *testing.T) {
	t.Helper()
	limit := resource.MustParse(user.Kubectl(t, inSystem, "get", "pods", "--output=jsonpath={.items[0].spec.containers[0].resources.limits.memory}"))
	if got, err := metricsOf(t).Value("go_gc_gomemlimit_bytes"); err != nil || int64(got) != limit.Value() {
		t.Errorf("Go's memory limit is %v, with error %v; want the container's %s", got, err, &limit)
	}
}

var (
	selector = regexp.MustCompile(`\b((?:coredns|process)_\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	grouping = regexp.MustCompile(`\bby \(([^)]*)\)`)

	// targetLabels are added by Prometheus.
	targetLabels = []string{"job", "namespace", "instance", "ready"}
)

// checkMonitoring holds each query that deploy/monitoring applies against a replica's metrics: every
// metric, label and label value that it names must exist. "make test-alerts" checks the syntax.
func checkMonitoring(t *testing.T) {
	var queries []string
	for doc := range strings.SplitSeq(user.Kubectl(t, "kustomize", filepath.Join(lab.Root(), "deploy", "monitoring")), "\n---\n") {
		queries = append(queries, queriesIn(t, doc)...)
	}
	page := metricsOf(t)
	for _, query := range queries {
		if err := checkQuery(query, page); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
}

// queriesIn returns those of a PrometheusRule, or of a ConfigMap with a dashboard.
func queriesIn(t *testing.T, manifest string) []string {
	t.Helper()
	type queries []struct{ Expr string }
	var object struct {
		Spec struct{ Groups []struct{ Rules queries } }
		Data map[string]string
	}
	rig.Check(t, yaml.Unmarshal([]byte(manifest), &object))
	var all queries
	for _, group := range object.Spec.Groups {
		all = append(all, group.Rules...)
	}
	for _, text := range object.Data {
		var dashboard struct{ Panels []struct{ Targets queries } }
		rig.Check(t, json.Unmarshal([]byte(text), &dashboard))
		for _, panel := range dashboard.Panels {
			all = append(all, panel.Targets...)
		}
	}
	var texts []string
	for _, query := range all {
		texts = append(texts, query.Expr)
	}
	if len(texts) == 0 {
		t.Errorf("found no query in:\n%s", manifest)
	}
	return texts
}

func checkQuery(query string, page scrape.Page) error {
	selectors := selector.FindAllStringSubmatch(query, -1)
	if len(selectors) == 0 {
		return errors.New("it names no metric of CoreDNS")
	}
	labels := slices.Clone(targetLabels)
	for _, s := range selectors {
		var pairs []string // as "label=value"
		for _, sample := range page.Named(s[1]) {
			for label, value := range sample.Metric {
				labels, pairs = append(labels, string(label)), append(pairs, string(label)+"="+string(value))
			}
		}
		if len(pairs) == 0 {
			return fmt.Errorf("there is no metric %s", s[1])
		}
		for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				if !slices.Contains(targetLabels, m[1]) && !slices.Contains(pairs, m[1]+"="+value) {
					return fmt.Errorf("%s has no series with %s=%q", s[1], m[1], value)
				}
			}
		}
	}
	for _, by := range grouping.FindAllStringSubmatch(query, -1) {
		for label := range strings.SplitSeq(by[1], ", ") {
			if !slices.Contains(labels, label) {
				return fmt.Errorf("its metrics have no label %s", label)
			}
		}
	}
	return nil
}
