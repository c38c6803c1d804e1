// Package install replaces and restores the DNS of a cluster that began with kubeadm's manifest,
// using the real image and the real kubectl plugin, while a client looks names up.
// The tests share one cluster, and each begins by putting its DNS into a known state.
package install

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/version"
)

const (
	image     = "registry.example.org/podptr:" + version.Tag
	nextImage = "registry.example.org/podptr:next"
	// earlierImage is the name in testdata/installed-*.yaml.
	earlierImage = "registry.example.org/podptr:earlier"
	stockImage   = lab.StockImageName
	missingImage = "lab.invalid/missing:1"
)

var (
	cluster *lab.Cluster
	late    rig.Late
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Etcd: []lab.EtcdVersion{lab.Etcd36}, Prepare: build})
	lab.Must(0, start(context.Background()))
	m.Run()
}

func build() error {
	ctx := context.Background()
	if _, err := lab.Run(ctx, "make", "-C", lab.Root(), "image", "IMAGE="+image, "DIST="+lab.Binary("dist")); err != nil {
		return err
	}
	return lab.ProvideStock()
}

func start(ctx context.Context) (err error) {
	if cluster, late, err = rig.StartLateCluster(ctx, lab.Options{Node: true, KubeProxy: true}); err != nil {
		return err
	}
	if err := errors.Join(
		cluster.ImportImage(ctx, filepath.Join(lab.Binary("dist"), "podptr-image.tar")),
		cluster.TagImage(ctx, image, nextImage),
		cluster.TagImage(ctx, image, earlierImage),
	); err != nil {
		return err
	}
	if _, err := cluster.StockImage(ctx); err != nil {
		return err
	}
	if err := cluster.ApplyKubeadmCoreDNS(ctx, stockImage); err != nil {
		return err
	}
	return rememberStock(ctx, cluster)
}
