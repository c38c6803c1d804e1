// Package fleet follows a platform team that serves its tenants' etcds with podptr's chart, from the first install
// to the removal. It takes the manual's own steps, with real Helm, beside a managed cluster DNS.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/testing/steptest"
)

const (
	testdata = "e2e/cli/fleet/testdata/"
	// earlierImage is the one that the chart in testdata is given.
	earlierImage = user.Registry + "/podptr:earlier"
	apiName      = "kubernetes.default.svc.cluster.local."
)

var (
	cluster   *lab.Cluster
	etcdImage string
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Commands: []string{"kubectl-podptr"}, Prepare: func() error { return errors.Join(lab.ProvideHelm(), lab.ProvideStock()) }})
	ctx := context.Background()
	cluster = lab.Must(lab.Start(ctx, lab.Options{Node: true, KubeProxy: true, APIServerFlags: lab.AdmissionPolicyFlags}))
	lab.Must(cluster.StockImage(ctx))
	lab.Must(cluster.Kubectl(ctx, "apply", "--filename="+filepath.Join(lab.Root(), testdata, "cluster-dns.yaml")))
	etcdImage = lab.Must(cluster.EtcdImage(ctx, lab.Etcd37))
	image := lab.Must(cluster.CoreDNSImage(ctx))
	lab.Must(0, errors.Join(cluster.TagImage(ctx, image, user.Image), cluster.TagImage(ctx, image, earlierImage)))
	lab.Must(0, errors.Join(cluster.AwaitRollout(ctx, "kube-system", "deployment/coredns"), lab.AwaitSteadyDNS(ctx)))
	m.Run()
	steptest.Require("label-namespace")
}

// step runs a subtest on which the next builds, so a failure ends the test.
func step(t *testing.T, name string, do func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, do) {
		t.FailNow()
	}
}

// await waits for something that the cluster brings about by itself.
func await(t *testing.T, what string, try func() error) {
	t.Helper()
	rig.Check(t, lab.Await(t.Context(), what, 2*time.Minute, func(context.Context) error { return try() }))
}

// A standalone is named by its namespace, and by the name that its Deployment and Service share.
type standalone struct{ namespace, name string }

func (s standalone) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return user.Kubectl(t, append([]string{"--namespace=" + s.namespace}, args...)...)
}

func (s standalone) address(t *testing.T) string {
	t.Helper()
	return s.kubectl(t, "get", "service", s.name, "--output=jsonpath={.spec.clusterIP}")
}

// awaitPods waits until the rollout has ended, and only its two pods are left. They must have dnsPolicy.
func (s standalone) awaitPods(t *testing.T, dnsPolicy string) {
	t.Helper()
	rig.Check(t, cluster.AwaitRollout(t.Context(), s.namespace, "deployment/"+s.name))
	await(t, "the old pods to go", func() error {
		if got := s.kubectl(t, "get", "pods", "--output=jsonpath={..dnsPolicy}"); got != dnsPolicy+" "+dnsPolicy {
			return fmt.Errorf("the pods have the dnsPolicies %s", got)
		}
		return nil
	})
}

// awaitAnswer waits until kube-proxy has followed a Service to its pods.
func awaitAnswer(t *testing.T, server string) {
	t.Helper()
	await(t, server+" to answer", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := lab.Resolver(server).LookupHost(ctx, apiName)
		return err
	})
}

// wantClusterDNSAnswers asks a server for cluster DNS's stub domain, hosts entry and rewrite, and for a name that does not exist.
func wantClusterDNSAnswers(t *testing.T, server string) {
	t.Helper()
	for name, want := range map[string]string{
		apiName: lab.KubernetesIP, "git.corp.example.": "192.0.2.8", "vm.example.org.": "192.0.2.7", "api.example.org.": lab.KubernetesIP,
		"none.default.svc.cluster.local.": "NXDOMAIN",
	} {
		rig.Check(t, probe.Client{Server: server}.Expect(probe.A(name), want))
	}
}

// wantDNS has each pod of a namespace look a name up.
func wantDNS(t *testing.T, namespace string) {
	t.Helper()
	pods := strings.Fields(user.Kubectl(t, "--namespace="+namespace, "get", "pods", "--output=name"))
	if len(pods) == 0 {
		t.Fatalf("namespace %s has no pods", namespace)
	}
	for _, pod := range pods {
		if out := user.Kubectl(t, "--namespace="+namespace, "exec", pod, "--", "nslookup", "-type=a", apiName); !strings.Contains(out, "Address: "+lab.KubernetesIP) {
			t.Fatalf("%s got: %s", pod, out)
		}
	}
}
