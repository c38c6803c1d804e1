// Package helm runs real Helm as a platform team would. The cluster's only node is tainted, and its DNS is
// a release with settings of its own.
package helm

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/testing/steptest"
)

const (
	testdata   = "e2e/cli/helm/testdata/"
	toleration = "tolerations: [{key: dedicated, operator: Exists}]"
)

var (
	cluster   *lab.Cluster
	late      rig.Late
	etcdImage string
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Prepare: func() error { return errors.Join(lab.ProvideHelm(), lab.ProvideStock()) }})
	ctx := context.Background()
	var err error
	cluster, late, err = rig.StartLateCluster(ctx, lab.Options{Node: true, KubeProxy: true, APIServerFlags: lab.AdmissionPolicyFlags})
	lab.Must(0, err)
	lab.Must(cluster.StockImage(ctx))
	etcdImage = lab.Must(cluster.EtcdImage(ctx, lab.Etcd37))
	lab.Must(0, cluster.TagImage(ctx, lab.Must(cluster.CoreDNSImage(ctx)), user.Image))
	lab.Must(cluster.Kubectl(ctx, "taint", "nodes", "--all", "dedicated=platform:NoSchedule"))
	lab.Must(lab.Run(ctx, "helm", "install", "coredns", filepath.Join(lab.Root(), testdata, "coredns"), "--namespace=kube-system", "--values="+filepath.Join(lab.Root(), testdata, "own-values.yaml")))
	lab.Must(0, errors.Join(cluster.AwaitRollout(ctx, "kube-system", "deployment/coredns"), lab.AwaitSteadyDNS(ctx)))
	m.Run()
	steptest.Require("override", "upgrade-release", "uninstall-release")
}

// wantTheUsersAnswers asks a server for the release's stub zone, its hosts entry, which needs its env, and its rewrite.
func wantTheUsersAnswers(t *testing.T, server string) {
	t.Helper()
	for name, want := range map[string]string{"git.corp.example.": "192.0.2.8", "vm.example.org.": "192.0.2.7", "api.example.org.": "10.96.0.1"} {
		// kube-proxy follows a new Service's pods a moment after they are ready.
		rig.Check(t, lab.Await(t.Context(), name, time.Minute, func(context.Context) error { return probe.Client{Server: server}.Expect(probe.A(name), want) }))
	}
}
