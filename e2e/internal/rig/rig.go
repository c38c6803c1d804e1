// Package rig builds what surrounds podptr in a cluster: etcd, replicas behind one address, node caches,
// upstream resolvers, and a proxy for the API server that can withhold a pod's address (see [Late]).
// Everything that it starts ends with the test, and a failure to start it fails the test.
package rig

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
)

// Check ends the test if any of errs is not nil.
func Check(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace returns a name for a namespace that no other test has.
func Namespace(tb testing.TB) string {
	tb.Helper()
	name := strings.TrimPrefix(strings.TrimPrefix(tb.Name(), "Test"), "Benchmark")
	return notInLabel.ReplaceAllString(strings.ToLower(name), "-")
}

// Stanza returns podptr's stanza with options, limited to the members of the test's [Namespace].
// Tests that share a cluster then cannot cause each other's holds.
func Stanza(tb testing.TB, options ...string) string {
	tb.Helper()
	return fmt.Sprintf("podptr {\n namespaces %s\n %s\n}", Namespace(tb), strings.Join(options, "\n"))
}

// NewAddress gives the node one more IPv4 address, which belongs to no pod and is in no pod's status.
func NewAddress(tb testing.TB) string {
	tb.Helper()
	addr, err := lab.NewAddress(lab.IPv4)
	Check(tb, err)
	return addr
}

// DNS runs kubeadm's Corefile with env added to its environment, and waits until it is ready.
func DNS(tb testing.TB, cluster *lab.Cluster, name string, corefile lab.Corefile, env ...string) *lab.CoreDNS {
	tb.Helper()
	d, err := cluster.StartDNS(tb.Context(), tb.Name()+"-"+name, corefile, env...)
	Check(tb, err)
	tb.Cleanup(d.Kill)
	return d
}

// Serve runs any Corefile that binds addr.
func Serve(tb testing.TB, name, addr, corefile string) *lab.CoreDNS {
	tb.Helper()
	d, err := lab.StartCoreDNS(tb.Context(), tb.Name()+"-"+name, corefile)
	Check(tb, err)
	tb.Cleanup(d.Kill)
	d.Addr = addr
	return d
}

// Metric returns the sum of one series over servers.
func Metric(tb testing.TB, series string, servers ...*lab.CoreDNS) (sum float64) {
	tb.Helper()
	for _, d := range servers {
		value, err := probe.Metric(d, series)
		Check(tb, err)
		sum += value
	}
	return sum
}

// AwaitCount waits until a counter's sum over servers has reached n.
func AwaitCount(tb testing.TB, series string, n float64, servers ...*lab.CoreDNS) {
	tb.Helper()
	Check(tb, lab.Await(tb.Context(), series, time.Minute, func(context.Context) error {
		if sum := Metric(tb, series, servers...); sum < n {
			return fmt.Errorf("it is %v, want at least %v", sum, n)
		}
		return nil
	}))
}

// AwaitEvent waits until event is closed.
func AwaitEvent(tb testing.TB, what string, event <-chan struct{}) {
	tb.Helper()
	select {
	case <-event:
	case <-time.After(2 * time.Minute):
		tb.Fatalf("waited 2 minutes for %s", what)
	}
}

// AwaitMetric waits until a series has a value on each of servers.
func AwaitMetric(tb testing.TB, series string, want float64, servers ...*lab.CoreDNS) {
	tb.Helper()
	for _, d := range servers {
		Check(tb, probe.AwaitMetric(tb.Context(), d, series, want))
	}
}
