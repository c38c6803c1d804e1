package jointest

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podptr/podptr/internal/testing/fixture"
)

func TestAnAdmissionPolicyChoosesTheRoute(t *testing.T) {
	const address = "10.96.0.53"
	podptrs, enabled := map[string]string{"app.kubernetes.io/name": "podptr"}, map[string]string{"podptr.github.io/dnsconfig": "enabled"}
	older := fixture.Member("tenant", "etcd", "etcd-0", "10.244.0.10")
	older.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 2380}}}}
	objects := append(dnsObjects("cluster.local", ""), []runtime.Object{
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "podptr", Name: "podptr", Labels: podptrs},
			Spec:       corev1.ServiceSpec{ClusterIP: address, Selector: podptrs, Ports: []corev1.ServicePort{{Port: 53}}},
		},
		&admissionv1.MutatingAdmissionPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: "podptr-dnsconfig", Labels: podptrs},
			Spec:       admissionv1.MutatingAdmissionPolicySpec{MatchConstraints: &admissionv1.MatchResources{NamespaceSelector: &metav1.LabelSelector{MatchLabels: enabled}}},
		},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant", Labels: enabled}}, fixture.Namespace("other"), older,
	}...)
	for namespace, want := range map[string]struct{ nameserver, warning string }{
		"":       {nameserver: address},
		"tenant": {address, "the result does not hold for pod etcd-0: it is older than the admission policy"},
		"other":  {},
	} {
		test, progress := newFakeCluster(objects...).newJoinTest(namespace)
		must(t, test.prepare(t.Context()))
		warnings := strings.Join(test.report.Warnings, "\n")
		if test.nameserver != want.nameserver || !strings.HasPrefix(warnings, want.warning) || (warnings == "") != (want.warning == "") {
			t.Errorf("-n %q: got the nameserver %q and the warnings %q, want %+v, after:\n%s", namespace, test.nameserver, warnings, want, progress)
		}
	}
}
