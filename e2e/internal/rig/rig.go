// Package rig builds what surrounds podptr in a cluster: replicas behind one address, node caches,
// upstream resolvers, and a way to the API server that can be slowed or cut. Everything that it
// starts ends with the test, and a failure to start it fails the test.
package rig

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
)

// Check ends the test if any of errs is not nil.
func Check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace returns a name for a namespace that no other test has.
func Namespace(t *testing.T) string {
	return notInLabel.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
}

// Stanza returns podptr's stanza with options, limited to the members of the test's [Namespace].
// Tests that share a cluster then cannot cause each other's holds.
func Stanza(t *testing.T, options ...string) string {
	return fmt.Sprintf("podptr {\n namespaces %s\n %s\n}", Namespace(t), strings.Join(options, "\n"))
}

// NewAddress gives the node one more IPv4 address, which belongs to no pod and is in no pod's status.
func NewAddress(t *testing.T) string {
	t.Helper()
	addr, err := lab.NewAddress(lab.IPv4)
	Check(t, err)
	return addr
}

// DNS runs kubeadm's Corefile with env added to its environment, and waits until it is ready.
func DNS(t *testing.T, cluster *lab.Cluster, name string, corefile lab.Corefile, env ...string) *lab.CoreDNS {
	t.Helper()
	d, err := cluster.StartDNS(t.Context(), t.Name()+"-"+name, corefile, env...)
	Check(t, err)
	t.Cleanup(d.Kill)
	return d
}

// Serve runs any Corefile that binds addr.
func Serve(t *testing.T, name, addr, corefile string) *lab.CoreDNS {
	t.Helper()
	d, err := lab.StartCoreDNS(t.Context(), t.Name()+"-"+name, corefile)
	Check(t, err)
	t.Cleanup(d.Kill)
	d.Addr = addr
	return d
}

// Metric returns the sum of one series over servers.
func Metric(t *testing.T, series string, servers ...*lab.CoreDNS) (sum float64) {
	t.Helper()
	for _, d := range servers {
		value, err := probe.Metric(d, series)
		Check(t, err)
		sum += value
	}
	return sum
}

// AwaitMetric waits until a series has a value on each of servers.
func AwaitMetric(t *testing.T, series string, want float64, servers ...*lab.CoreDNS) {
	t.Helper()
	for _, d := range servers {
		Check(t, probe.AwaitMetric(t.Context(), d, series, want))
	}
}
