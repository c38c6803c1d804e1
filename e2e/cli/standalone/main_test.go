// Package standalone runs podptr beside the DNS of clusters that are lived in, and shaped like those of managed
// platforms. It takes only the steps that the commands print, or that the manual has. The tests share one cluster,
// and each gives it a DNS of its own shape.
package standalone

import (
	"context"
	"errors"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/testing/steptest"
)

const (
	// earlierImage is the name in the standalones of testdata.
	earlierImage = user.Registry + "/podptr:earlier"
	install      = "kubectl podptr install --standalone --image " + user.Image
)

var (
	cluster *lab.Cluster
	late    rig.Late
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Prepare: lab.ProvideStock})
	ctx := context.Background()
	var err error
	cluster, late, err = rig.StartLateCluster(ctx, lab.Options{Node: true, KubeProxy: true, APIServerFlags: lab.AdmissionPolicyFlags})
	lab.Must(0, err)
	lab.Must(cluster.StockImage(ctx))
	image := lab.Must(cluster.CoreDNSImage(ctx))
	lab.Must(0, errors.Join(cluster.TagImage(ctx, image, user.Image), cluster.TagImage(ctx, image, earlierImage)))
	m.Run()
	steptest.Require("name-in-dns-config", "forward-by-patch", "forward-by-block", "take-zones-back", "allow-queries", "delete-manifests", "delete-namespace")
}

// step runs a subtest that may lose no lookup of cluster DNS. The next step builds on it, so a failure ends this test.
func step(t *testing.T, name string, do func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) { lab.WithLookups(t, func() { do(t) }) }) {
		t.FailNow()
	}
}
