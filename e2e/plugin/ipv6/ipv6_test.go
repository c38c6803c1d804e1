// Package ipv6 repeats the joins on a cluster whose pods and DNS have only IPv6 addresses.
package ipv6

import (
	"context"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/scenario"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{})
	cluster = lab.Must(lab.Start(context.Background(), lab.Options{Node: true, Family: lab.IPv6}))
	m.Run()
}

func TestJoin(t *testing.T) {
	t.Parallel()
	scenario.LateJoin(t, cluster, lab.EtcdOptions{})
}

func TestStatefulSet(t *testing.T) {
	t.Parallel()
	scenario.StatefulSet(t, cluster, "podptr", lab.EtcdOptions{})
}
