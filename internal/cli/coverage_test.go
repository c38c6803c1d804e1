package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/cli/status"
	"github.com/podptr/podptr/internal/testing/fakecluster"
	"github.com/podptr/podptr/internal/testing/steptest"
)

const (
	policy = `{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingAdmissionPolicy",
		"metadata": {"name": "podptr-dnsconfig", "labels": {"app.kubernetes.io/name": "podptr"}, "annotations": {"podptr.github.io/services": "etcd,store"}},
		"spec": {"matchConstraints": {"namespaceSelector": {"matchLabels": {"podptr.github.io/dnsconfig": "enabled"}}}}}`
	unlabelled = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "db"}}`
	labelled   = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "db", "labels": {"podptr.github.io/dnsconfig": "enabled"}}}`
	standIn    = `{"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "kube-system", "name": "podptr-stand-in", "labels": {"app": "podptr-stand-in"}},
		"spec": {"clusterIP": "` + fakecluster.StandaloneIP + `", "selector": {"k8s-app": "kube-dns"}, "ports": [{"port": 53}]}}`
)

func statusReport(w *world) (report status.Report, text string) {
	w.T.Helper()
	stdout, stderr, _ := podptr(w, "status -o json")
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		w.T.Fatalf("%v in:\n%s%s", err, stdout, stderr)
	}
	stdout, stderr, _ = podptr(w, "status")
	return report, stdout + stderr
}

func codesOf(report status.Report) string {
	var codes []string
	for _, p := range report.Problems {
		codes = append(codes, p.Code)
	}
	return strings.Join(codes, " ")
}

func asks(nameserver string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{nameserver}}
	}
}

func TestCoverage(t *testing.T) {
	const withPolicy = policy + "\n---\n"
	asksPodptr, asIs := asks(fakecluster.StandaloneIP), func(*corev1.Pod) {}
	inMesh := func(capture string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			asksPodptr(pod)
			pod.Annotations = map[string]string{"ambient.istio.io/redirection": "enabled", "ambient.istio.io/dns-capture": capture}
		}
	}
	for name, tc := range map[string]struct {
		objects, service string
		member           func(*corev1.Pod)
		then             func(*world)
		state            health.CoverageState
		codes, says      string
	}{
		"asks podptr":          {member: asksPodptr, state: health.Covered, says: "db/etcd        1         1            -\n"},
		"asks through a zone":  {member: asIs, then: forwardPodZone, state: health.Covered},
		"older than the label": {objects: withPolicy + labelled, member: asIs, state: health.ToReplace, says: `"Move a running etcd to podptr"`},
		"only options of its own": {objects: withPolicy + labelled, state: health.ToReplace, says: "1 to-replace", member: func(pod *corev1.Pod) {
			pod.Spec.DNSConfig = &corev1.PodDNSConfig{Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("2")}}}
		}},
		"namespace not selected": {objects: withPolicy + unlabelled, member: asIs, state: health.NamespaceNotSelected},
		"Service not selected":   {objects: withPolicy + labelled, service: "other", member: asIs, state: health.NotCovered, says: "dnsPolicy: None"},
		"its own nameserver":     {objects: withPolicy + labelled, member: asks("192.0.2.1"), state: health.OwnDNSSettings, says: "its own nameservers (192.0.2.1)"},
		"its own dnsPolicy": {objects: withPolicy + labelled, state: health.OwnDNSSettings, says: "its own dnsPolicy, Default",
			member: func(pod *corev1.Pod) { pod.Spec.DNSPolicy = corev1.DNSDefault }},
		"ambient mesh":          {member: inMesh(""), state: health.MeshCapturesDNS, says: `ambient.istio.io/dns-capture: "false"`},
		"exempt from that mesh": {member: inMesh("false"), state: health.Covered},
		"an earlier address":    {objects: withPolicy + labelled, member: asks("10.96.0.99"), state: health.NoDNS, codes: "no-nameserver", says: "service.clusterIP=10.96.0.99"},
		"no ready pod":          {member: asksPodptr, then: func(w *world) { w.Scale("podptr", 0) }, state: health.NoDNS, codes: "no-dns unfinished"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
				w.LikeAKS()
				installForwardingCapable(w)
				if tc.objects != "" {
					w.Add(tc.objects)
				}
				w.AddEtcd("db", cmp.Or(tc.service, "etcd"), tc.member)
				if tc.then != nil {
					tc.then(w)
				}
				report, text := statusReport(w)
				got := health.Covered
				if gaps := report.Coverage[0].Gaps; len(gaps) > 0 {
					got = gaps[0].State
				}
				if got != tc.state || report.Coverage[0].Members != 1 || codesOf(report) != tc.codes || !strings.Contains(text, tc.says) {
					t.Errorf("got %s and the problems %q; want %s, %q and %q in:\n%s", got, codesOf(report), tc.state, tc.codes, tc.says, text)
				}
			})
		})
	}
}

func TestTheStepThatLabelsANamespace(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(ctx context.Context, w *world) {
		installStandalone(w)
		w.Add(policy + "\n---\n" + unlabelled)
		if out := mustRun(w, "status"); !strings.Contains(out, "No pod names it yet") {
			t.Errorf("without a tenant, got:\n%s", out)
		}
		w.AddEtcd("db", "etcd")
		command := steptest.Take(t, mustRun(w, "status"), remedy.LabelNamespace)
		set, err := labels.ConvertSelectorToLabelsMap(strings.TrimPrefix(command, "kubectl label --overwrite namespace db "))
		w.OK(err)
		_, err = w.API.CoreV1().Namespaces().Update(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "db", Labels: set}}, metav1.UpdateOptions{})
		w.OK(err)
		if report, text := statusReport(w); report.Coverage[0].Gaps[0].State != health.ToReplace {
			t.Errorf("after %s, got:\n%s", command, text)
		}
	})
}

func TestPodsThatNameAnAddressWithoutAService(t *testing.T) {
	for name, tc := range map[string]struct {
		nameserver string
		noService  bool
		codes      string
	}{
		"podptr has been removed":         {fakecluster.StandaloneIP, false, "no-nameserver not-installed"},
		"a resolver outside the range":    {"169.254.20.10", false, "not-installed"},
		"a resolver on each node, as EKS": {fakecluster.ClusterDNSIP, true, "not-installed"},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
				w.AddPod("redis-0", []string{"10.244.1.2"}, tc.nameserver)
				if tc.noService {
					w.Delete("services/kube-dns")
				}
				if report, text := statusReport(w); codesOf(report) != tc.codes {
					t.Errorf("got the problems %q, want %q:\n%s", codesOf(report), tc.codes, text)
				}
			})
		})
	}
}

func TestAStandInIsNotTakenForAClusterWithoutPodptr(t *testing.T) {
	fakecluster.Run(t, "stock.yaml", func(_ context.Context, w *world) {
		bases["standalone"].arrange(w)
		w.Delete("services/podptr")
		w.Add(standIn)
		if report, text := statusReport(w); codesOf(report) != "stand-in" {
			t.Errorf("got the problems %q:\n%s", codesOf(report), text)
		}
		for _, line := range []string{"status", "uninstall", "install --standalone --image " + fakecluster.FirstImage} {
			wantFailure(w, line, "Service kube-system/podptr-stand-in stands in for podptr at "+fakecluster.StandaloneIP, "give the address back")
		}
	})
}
