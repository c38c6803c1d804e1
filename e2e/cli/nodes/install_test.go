package nodes

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

var row = regexp.MustCompile(`(?m)^(node\d) +(joined|refused) +\d+\.\ds( +\d+\.\ds)?$`)

// wantTwoOtherNodes checks that the table has a row for each node but the seed's.
func wantTwoOtherNodes(t *testing.T, o user.Outcome) {
	t.Helper()
	rows := row.FindAllStringSubmatch(o.Stdout, -1)
	if len(rows) != 2 || rows[0][1] == rows[1][1] || strings.Contains(o.Stdout, "runs on "+rows[0][1]) || strings.Contains(o.Stdout, "runs on "+rows[1][1]) {
		t.Errorf("got the rows %q, want one for each node but the seed's", rows)
	}
}

func TestBeforeAndAfterInstall(t *testing.T) {
	t.Run("stock refuses", func(t *testing.T) {
		late.API.Withhold(t, func(r rig.Report) bool { return strings.Contains(r.Pod, "member-") && r.Addr != "" })
		o := user.Podptr(t, "test").Want(1, "the seed refused 10.244.", "error: podptr-missing", "kubectl podptr install")
		wantTwoOtherNodes(t, wantNothingLeft(t, o))
		if strings.Contains(o.Output, "source-rewritten") {
			t.Error("it blames source NAT, and there is none")
		}
	})

	user.Podptr(t, "install", "--image", podptrImage).Want(0, "kubectl podptr test")
	defer func() { user.Podptr(t, "uninstall").Want(0) }()
	awaitDNSPods(t, 2, "coredns-podptr")

	t.Run("podptr passes", func(t *testing.T) {
		wantTwoOtherNodes(t, wantNothingLeft(t, user.Podptr(t, "test").Want(0, "MARGIN", "Passed: 2 of 2")))
	})
	t.Run("one node, one namespace and no hooks", testConfinedUser)
	t.Run("other releases of etcd", testOtherReleases)
	t.Run("source NAT", testSourceNAT)
	t.Run("drain", testDrain)
	t.Run("namespace left out", func(t *testing.T) {
		corefile := user.Kubectl(t, "get", "configmap/coredns-podptr", "--namespace=kube-system", "--output=jsonpath={.data.Corefile}")
		patch, err := json.Marshal(map[string]map[string]string{"data": {"Corefile": strings.Replace(corefile, "podptr\n", "podptr {\n namespaces db\n}\n", 1)}})
		rig.Check(t, err)
		user.Kubectl(t, "patch", "configmap/coredns-podptr", "--namespace=kube-system", "--patch="+string(patch))
		user.Podptr(t, "test").Want(2, `podptr's option "namespaces" leaves out namespace podptr-test-`)
	})
}

const requiredAntiAffinity = `{"spec": {"replicas": 1, "template": {"spec": {"affinity": {"podAntiAffinity": {
	"requiredDuringSchedulingIgnoredDuringExecution": [
		{"labelSelector": {"matchLabels": {"k8s-app": "kube-dns"}}, "topologyKey": "kubernetes.io/hostname"}]}}}}}}`

// Under a required anti-affinity both Deployments need nodes of their own, so three nodes hold one replica.
func TestRequiredAntiAffinity(t *testing.T) {
	user.Kubectl(t, "patch", "deployment/coredns", "--namespace=kube-system", "--patch="+requiredAntiAffinity)
	stock := awaitDNSPods(t, 1, "coredns")[0]

	lab.WithLookups(t, func() {
		user.Podptr(t, "install", "--image", podptrImage).Want(0)
		installed := awaitDNSPods(t, 1, "coredns-podptr")[0]
		if len(installed.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) == 0 || installed.Spec.NodeName == stock.Spec.NodeName {
			t.Errorf("podptr's pod is on %s, stock's was on %s, and its affinity is %v", installed.Spec.NodeName, stock.Spec.NodeName, installed.Spec.Affinity)
		}
		user.Podptr(t, "uninstall").Want(0)
		awaitDNSPods(t, 1, "coredns")
	})
}
