package cli

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/fakecluster"
	"github.com/podptr/podptr/internal/testing/steptest"
)

// These tests are about the two kinds of standalone.

func wantKind(w *world, kind string, dnsPolicy corev1.DNSPolicy, rules int) {
	w.T.Helper()
	report, text := statusReport(w)
	role, err := w.API.RbacV1().ClusterRoles().Get(w.T.Context(), "podptr", metav1.GetOptions{})
	w.OK(err)
	if got := w.Deployment("podptr").Spec.Template.Spec.DNSPolicy; report.Kind != kind || got != dnsPolicy || len(role.Rules) != rules {
		w.T.Fatalf("want %s, %s and %d rules; got %s and %+v, and:\n%s", kind, dnsPolicy, rules, got, role.Rules, text)
	}
}

// forbidFalseDenials fails the test if a pod that asks its node's resolvers could ever reload the direct-only Corefile.
func forbidFalseDenials(w *world) {
	w.Before = func(string) {
		if !strings.Contains(w.ConfigMap("podptr").Data["Corefile"], "kubernetes ") && w.Deployment("podptr").Spec.Template.Spec.DNSPolicy == corev1.DNSDefault {
			w.T.Error("pods with dnsPolicy Default have the direct-only Corefile")
		}
	}
}

func TestSwitchingBetweenTheKinds(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *world) {
		w.LikeAKS()
		installStandalone(w)
		mustRun(w, "configure --set 'ttl 4'")
		roles := w.API.RbacV1().ClusterRoles()
		role, err := roles.Get(ctx, "podptr", metav1.GetOptions{})
		w.OK(err)
		role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{"security.openshift.io"}, Resources: []string{"securitycontextconstraints"}, Verbs: []string{"use"}})
		_, err = roles.Update(ctx, role, metav1.UpdateOptions{})
		w.OK(err)
		wantKind(w, "direct-only", corev1.DNSClusterFirst, 2)
		direct := w.Dump()
		forbidFalseDenials(w)

		w.NodesAskClusterDNS = true
		if _, stderr, _ := podptr(w, "install --standalone --route forward"); !strings.Contains(stderr, "in a loop") || !strings.Contains(stderr, "as it was before") {
			t.Fatalf("got:\n%s", stderr)
		}
		w.WantDump(direct)
		w.NodesAskClusterDNS = false

		if out := mustRun(w, "install --standalone --route forward"); !steptest.Has(out, remedy.ForwardByPatch) {
			t.Errorf("got:\n%s", out)
		}
		forwardPodZone(w)
		mustRun(w, "install --standalone --image "+fakecluster.FirstImage)
		wantKind(w, "forwarding-capable", corev1.DNSDefault, 4)
		if out := mustRun(w, "status"); !strings.Contains(out, "Options: ttl 4") {
			t.Errorf("got:\n%s", out)
		}

		wantFailure(w, "install --standalone --route direct --force", "cluster DNS forwards to podptr, and a direct-only standalone would send those queries back")
		w.SetCustom("other.server", "")
		wantFailure(w, "install --standalone --route direct --force", "still forwards queries about 10.244.0.0/16")
		w.Forwarded = nil
		failReads(w, "configmaps kube-system", apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by RBAC")))
		wantFailure(w, "install --standalone --route direct", "cannot tell whether cluster DNS forwards a zone")
		failReads(w, "nothing", nil)
		mustRun(w, "install --standalone --route direct")
		w.Delete("configmaps/coredns-custom")
		w.WantDump(direct)
	})
}

func TestAChangeOfKindDoesNotLoseEditsUnasked(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
		installStandalone(w)
		w.EditCorefile("podptr", "errors", "errors\n    log")
		wantFailure(w, "install --standalone --route forward", "which a change of kind would lose")
		mustRun(w, "install --standalone --route forward --force")
		wantKind(w, "forwarding-capable", corev1.DNSDefault, 3)
	})
}

func TestAZoneForwardedToADirectOnlyStandalone(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
		w.LikeAKS()
		installStandalone(w)
		forwardPodZone(w)
		report, text := statusReport(w)
		if codesOf(report) != "loop" || !steptest.Has(text, remedy.TakeZonesBack) {
			t.Fatalf("got:\n%s", text)
		}
		mustRun(w, steptest.Take(t, report.Problems[0].Remedy+"\n", remedy.Install))
		mustRun(w, "status")
	})
	t.Run("from the chart", func(t *testing.T) {
		fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
			w.Add(strings.ReplaceAll(kustomized(w, "direct"), "  labels:\n    app.kubernetes.io/name", "  labels:\n    helm.sh/chart: podptr\n    app.kubernetes.io/name"))
			w.GiveAddress("podptr")
			wantFailure(w, "install --standalone --route forward", "is direct-only", "set the value clusterDNS of podptr's chart to "+fakecluster.ClusterDNSIP)
		})
	})
}

func TestAnUpgradeUpdatesTheSupportingObjectsThatNobodyHasEdited(t *testing.T) {
	for manager, wantPorts := range map[string]int{"kubectl-podptr": 3, "kubectl-edit": 1} {
		fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *world) {
			installStandalone(w)
			policies := w.API.NetworkingV1().NetworkPolicies("podptr")
			policy, err := policies.Get(ctx, "podptr", metav1.GetOptions{})
			w.OK(err)
			policy.Spec.Ingress[0].Ports = policy.Spec.Ingress[0].Ports[:1]
			policy.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec": {}}`)}}
			_, err = policies.Update(ctx, policy, metav1.UpdateOptions{})
			w.OK(err)
			mustRun(w, "install --standalone")
			if policy, err = policies.Get(ctx, "podptr", metav1.GetOptions{}); err != nil || len(policy.Spec.Ingress[0].Ports) != wantPorts {
				t.Errorf("after a write by %s, got %+v and the error %v", manager, policy.Spec, err)
			}
		})
	}
}
