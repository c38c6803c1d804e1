package standalone

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
)

// fromRefusalToJoin follows check's advice for a member that was refused. It returns the dnsConfig that
// was printed, and leaves an etcd in the namespace db that has it.
func fromRefusalToJoin(t *testing.T) string {
	t.Helper()
	etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "db"})
	late.MustBeRefused(etcd)
	report := user.Fail(t, "kubectl podptr check etcd -n db", "error: podptr-missing")
	dnsConfig := steptest.Take(t, user.Follow(t, report, remedy.InstallStandalone, "REGISTRY", user.Registry), remedy.NameInDNSConfig)
	if remedy := steptest.Take(t, user.WantProblem(t, "no-route"), remedy.NameInDNSConfig); remedy != dnsConfig {
		t.Errorf("status has another step:\n%s", remedy)
	}
	etcd.Remove()

	etcd = rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "db", EditPod: user.Paste(t, dnsConfig)})
	late.MustJoin(etcd)
	user.Run(t, "kubectl podptr status; kubectl podptr check etcd -n db")
	wantTheUsersAnswers(t, dnsConfig)
	return dnsConfig
}

// A step that changed an object of the platform's would be reverted.
func TestPlatformsThatImportNothing(t *testing.T) {
	for name, s := range map[string]shape{"OpenShift": openShift, "RKE2": rke2} {
		t.Run(name, func(t *testing.T) {
			s.run(t)
			untouched := s.versions(t)
			lab.WithLookups(t, func() {
				user.Fail(t, install+" --route forward", "cannot be forwarded", "Use the direct route")
				fromRefusalToJoin(t)
			})
			if now := s.versions(t); now != untouched {
				t.Errorf("the platform's objects were written: from %s to %s", untouched, now)
			}
		})
	}
}

// belongings lists all that is in the namespace podptr, and the content of the user's objects.
func belongings(t *testing.T) string {
	return user.Kubectl(t, "--namespace=podptr", "get", "--output=name",
		"configmaps,secrets,services,serviceaccounts,deployments,poddisruptionbudgets,networkpolicies,persistentvolumeclaims,cronjobs,clusterroles,clusterrolebindings,priorityclasses") +
		user.Kubectl(t, "get", "--filename="+testdata("belongings.yaml"), "--output=yaml") +
		user.Kubectl(t, "--namespace=kube-system", "get", "configmap/coredns-custom", "--output=jsonpath={.data} {.metadata.annotations}")
}

func TestAClusterLikeAKS(t *testing.T) {
	aks.run(t)
	user.Kubectl(t, "apply", "--filename="+testdata("belongings.yaml"))
	rig.Check(t, cluster.CreateNamespace(t.Context(), "podptr"))
	etcdImage, err := cluster.EtcdImage(t.Context(), lab.Etcd37)
	rig.Check(t, err)
	before, untouched := belongings(t), aks.versions(t)
	wantTheUsersAnswers(t, "")

	var dnsConfig string
	step(t, "the direct route", func(t *testing.T) {
		dnsConfig = fromRefusalToJoin(t)
		if manual := strings.NewReplacer("ADDRESS", standaloneAddress(t), "NAMESPACE", "db").Replace(user.Manual(t, "install.md", "Name it in dnsConfig")[0]); manual != dnsConfig+"\n" {
			t.Errorf("the manual has another step:\n%s", manual)
		}
		user.Fail(t, "kubectl podptr uninstall", "name podptr in their dnsConfig, among them db/")
		user.Run(t, "kubectl podptr test -n db --etcd-image "+etcdImage, "The pods ask podptr directly")

		// The lab's network enforces no policy, so only status can tell.
		user.Run(t, `kubectl -n podptr patch networkpolicy podptr --type=merge -p '{"spec": {"ingress": null}}'`)
		user.Follow(t, user.WantProblem(t, "blocked"), remedy.AllowQueries)
		user.Run(t, "kubectl podptr status; kubectl -n podptr delete networkpolicy podptr-queries podptr; "+install)
	})
	step(t, "the forwarded route", func(t *testing.T) {
		withReload(t, func() { user.Follow(t, user.Run(t, install+" --route forward"), remedy.ForwardByPatch) })
		user.WantRoute(t, clusterdns.RouteForwarded)
		wantTheUsersAnswers(t, "")
		late.MustJoin(rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: "forwarded"}))
	})
	address := standaloneAddress(t)
	for code, wrong := range map[string]*strings.Replacer{"zone-elsewhere": strings.NewReplacer(address, lab.UpstreamIP), "range-missing": strings.NewReplacer("10.244.", "10.42.")} {
		step(t, code, func(t *testing.T) {
			withReload(t, func() { editKey(t, "kube-system", "coredns-custom", "podptr.server", wrong.Replace) })
			withReload(t, func() { user.Follow(t, user.WantProblem(t, code), remedy.ForwardByPatch) })
			user.WantRoute(t, clusterdns.RouteForwarded)
		})
	}
	step(t, "uninstall", func(t *testing.T) {
		rig.Check(t, cluster.Apply(t.Context(), `
apiVersion: apps/v1
kind: StatefulSet
metadata: {namespace: default, name: asleep}
spec:
  replicas: 0
  selector: {matchLabels: {app: asleep}}
  template:
    metadata: {labels: {app: asleep}}
    spec:
      containers: [{name: etcd, image: example.org/etcd}]
      `+strings.ReplaceAll(dnsConfig, "\n", "\n      ")))
		refusal := user.Fail(t, "kubectl podptr uninstall", "default/asleep", "cluster DNS forwards to podptr")
		withReload(t, func() { user.Follow(t, refusal, remedy.TakeZonesBack) })
		user.Kubectl(t, "delete", "statefulset/asleep")
		user.WantProblem(t, "no-route")
		if log := user.Kubectl(t, "--namespace=podptr", "logs", "--selector=app.kubernetes.io/name=podptr", "--tail=-1"); strings.Contains(log, "forbidden") {
			t.Errorf("the ClusterRole lacks something:\n%s", log)
		}
		if out := user.Run(t, "kubectl podptr uninstall"); steptest.Has(out, remedy.DeleteNamespace) {
			t.Error("it offers to delete a namespace that it has not made")
		}
		wantTheUsersAnswers(t, "")
	})
	if diff := cmp.Diff(before+untouched, belongings(t)+aks.versions(t)); diff != "" {
		t.Errorf("the user's or the platform's objects have changed (-before +after):\n%s", diff)
	}
}
