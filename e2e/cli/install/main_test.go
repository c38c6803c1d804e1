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

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Etcd: []lab.EtcdVersion{lab.Etcd36}, Prepare: build})
	cluster = lab.Must(start(context.Background()))
	m.Run()
}

func build() error {
	ctx := context.Background()
	if _, err := lab.Run(ctx, "make", "-C", lab.Root(), "image", "IMAGE="+image, "DIST="+lab.Binary("dist")); err != nil {
		return err
	}
	return lab.ProvideStock()
}

func start(ctx context.Context) (*lab.Cluster, error) {
	c, err := lab.Start(ctx, lab.Options{Node: true, KubeProxy: true})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		c.ImportImage(ctx, filepath.Join(lab.Binary("dist"), "podptr-image.tar")),
		c.TagImage(ctx, image, nextImage),
		c.TagImage(ctx, image, earlierImage),
	); err != nil {
		return nil, err
	}
	if _, err := c.StockImage(ctx); err != nil {
		return nil, err
	}
	if err := c.ApplyKubeadmCoreDNS(ctx, stockImage); err != nil {
		return nil, err
	}
	return c, rememberStock(ctx, c)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
