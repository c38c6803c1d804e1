package helm

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/clusterdns"
)

// The repository has a newer chart too, which the manual's steps must not bring in.
func TestWithTheCoreDNSChart(t *testing.T) {
	dir := t.TempDir()
	repository := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer repository.Close()
	user.Run(t, "cp -R Makefile internal deploy release "+dir+"; chart=$PWD/"+testdata+"coredns; cd "+dir+`
		helm package $chart; helm package $chart --version 99.0.0; helm repo index .; helm repo add coredns `+repository.URL)
	state := func() string {
		return user.Run(t, "helm -n kube-system list -o json | jq -r '.[].chart'; kubectl -n kube-system get deployment/coredns configmap/coredns -o 'jsonpath={..containers} {..Corefile}'")
	}
	before, blocks := state(), user.Manual(t, "helm.md", "With the CoreDNS chart")
	shell := "cd " + dir + "\n" + blocks[0]
	user.Fail(t, "kubectl podptr status", `"With the CoreDNS chart" in docs/helm.md`)

	lab.WithLookups(t, func() {
		user.Run(t, shell+blocks[1], "successfully rolled out")
		user.Run(t, shell+blocks[2])
		user.WantRoute(t, clusterdns.RouteBuiltIn)
		wantTheUsersAnswers(t, lab.KubeDNSIP)
		if chart, _, _ := strings.Cut(before, "\n"); !strings.HasPrefix(state(), chart+"\n") || !strings.Contains(state(), "GOMEMLIMIT") {
			t.Errorf("want the chart %s, and GOMEMLIMIT", chart)
		}
		etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{EditPod: user.Paste(t, toleration)})
		late.MustJoin(etcd)
		etcd.Remove()

		user.Run(t, shell+blocks[3])
	})
	if state() != before {
		t.Error("going back has not restored the release")
	}
}
