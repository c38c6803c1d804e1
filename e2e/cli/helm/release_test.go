package helm

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
)

const (
	release = "dns deploy/chart -n platform -f " + testdata + "fleet-values.yaml"
	address = "10.96.0.53" // as pinned there
)

var notedStep = regexp.MustCompile(`(?m)^    dnsPolicy: None\n(?:    .*\n)+`)

func TestARelease(t *testing.T) {
	user.Run(t, "kubectl create namespace platform; kubectl label namespace platform pod-security.kubernetes.io/enforce=restricted")
	notes := user.Run(t, "helm install --wait "+release, "Replace NAMESPACE with theirs")
	t.Cleanup(func() { user.Run(t, "helm -n platform uninstall dns --ignore-not-found --wait") })
	if rendered, installed := user.Run(t, "helm template "+release), user.Run(t, "helm -n platform get manifest dns"); strings.TrimSpace(rendered) != strings.TrimSpace(installed) {
		t.Error("helm template gives other manifests than helm install")
	}
	wantTheUsersAnswers(t, address)

	t.Run("the notes' step", func(t *testing.T) {
		dnsConfig := strings.ReplaceAll(notedStep.FindString(notes), "NAMESPACE", "db")
		etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "db", EditPod: user.Paste(t, toleration, dnsConfig)})
		late.MustJoin(etcd)
		user.Run(t, "kubectl podptr status; kubectl podptr check etcd -n db", "Service platform/dns-podptr")
		test := "kubectl podptr test --etcd-image " + etcdImage + " "
		user.Run(t, test+steptest.Take(t, user.Fail(t, test, "untolerated taint"), remedy.Override), "The pods ask podptr directly", "Passed")

		user.Fail(t, "kubectl podptr install --standalone --image "+user.Image, "comes from the Helm release dns")
		if out := user.Fail(t, "kubectl podptr uninstall", "name podptr in their dnsConfig"); steptest.Has(out, remedy.UninstallRelease) {
			t.Error("it advises the removal of a release that is in use")
		}
		rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "late", EditPod: user.Paste(t, toleration)})
		user.Run(t, "kubectl podptr status", "the etcd Service late/etcd do not reach podptr")
	})
	t.Run("an upgrade of the options", func(t *testing.T) {
		lab.WithLookupsAt(t, address, func() {
			refusal := user.Fail(t, "kubectl podptr configure --unset exclude --set 'alias svc */etcd'", "comes from the Helm release dns")
			user.Follow(t, refusal, remedy.UpgradeRelease, "CHART", "deploy/chart")
			user.Run(t, `kubectl -n platform rollout status deployment/dns-podptr --timeout=2m
				until test $(kubectl -n platform get pods -o name | wc -l) = 2; do sleep 1; done`)
		})
	})
	t.Run("a tenant who comes later", func(t *testing.T) {
		rig.Check(t, cluster.CreateNamespace(t.Context(), "tenant"))
		user.Run(t, user.Manual(t, "helm.md", "New tenants")[0])
		rig.Check(t, lab.Await(t.Context(), "the policy", time.Minute, func(ctx context.Context) error {
			pod, err := cluster.Kubectl(ctx, "--namespace=tenant", "run", "probe", "--image=none", "--dry-run=server", `--overrides={"spec": {"subdomain": "etcd"}}`, "--output=yaml")
			if err == nil && !strings.Contains(pod, address) {
				return errors.New("it is not in force")
			}
			return err
		}))
		late.MustJoin(rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "tenant", EditPod: user.Paste(t, toleration)}))
		user.Run(t, "kubectl -n tenant exec seed -- nslookup $(kubectl -n tenant get pod seed -o 'jsonpath={.status.podIP}')", "name = seed.etcd.tenant.svc\n")
	})
	t.Run("a new install", func(t *testing.T) {
		user.Follow(t, user.Fail(t, "kubectl podptr uninstall"), remedy.UninstallRelease)
		user.WantProblem(t, "not-installed")
		user.Run(t, "helm install --wait "+release+"; kubectl -n platform get service", address)
	})
}

func TestTheManualsInstall(t *testing.T) {
	// This cluster's DNS Service has an unusual name, and its node a taint.
	lines := strings.TrimSpace(user.Manual(t, "helm.md", "The standalone's chart")[0])
	t.Cleanup(func() {
		user.Run(t, "helm -n podptr uninstall podptr --wait; kubectl -n podptr delete pods --all --now; kubectl delete namespace podptr")
	})
	notes := user.Run(t, lines+" --set 'tolerations[0].operator=Exists'")
	wantTheUsersAnswers(t, user.Run(t, regexp.MustCompile(`kubectl .* get service .*`).FindString(notes)))
}

func TestTheChartRefusesAnUpstreamWithoutPods(t *testing.T) {
	user.Run(t, "kubectl -n kube-system create service clusterip no-pods --tcp=5353 --clusterip=10.96.0.54")
	t.Cleanup(func() { user.Kubectl(t, "--namespace=kube-system", "delete", "service", "no-pods") })
	user.Fail(t, "helm install --dry-run=server podptr deploy/chart --set clusterDNS=10.96.0.54", "Service kube-system/no-pods has no pods", "--set clusterDNS= ")
}
