// Package check breaks real etcd clusters in the ways that people report, has "kubectl podptr check"
// name the cause, and applies the fix that it prints.
package check

import (
	"context"
	"flag"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/internal/testing/steptest"
)

var (
	cluster  *lab.Cluster
	dnsImage string
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Etcd: []lab.EtcdVersion{lab.Etcd32, lab.Etcd34}})
	lab.Must(0, flag.Set("test.parallel", "6")) // the tests mostly wait, but each broken etcd redials without pause
	ctx := context.Background()
	cluster = lab.Must(lab.Start(ctx, lab.Options{Node: true, KubeProxy: true}))
	dnsImage = lab.Must(cluster.CoreDNSImage(ctx))
	lab.Must(0, cluster.ApplyKubeadmCoreDNS(ctx, dnsImage))
	m.Run()
	steptest.Require("reissue", "set-common-name", "set-peer-urls", "skip-address-check", "add-init-container", "name-pods", "label-pods",
		"make-headless", "publish-not-ready", "add-reverse-zones", "move-forward", "add-fallthrough", "replace-stanza",
		"set-service-name", "start-new-cluster", "add-member", "update-members")
}
