package check

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podptr/podptr/internal/cli/etcd/check/diagnose"
)

// The member is in the first two lists of pods, and DNS has forgotten it by the time that it is asked.
func TestAMemberThatGoesDuringTheCheck(t *testing.T) {
	for name, tc := range map[string]struct {
		now     func(corev1.Pod) []corev1.Pod
		blameIt bool
	}{
		"deleted":     {now: func(corev1.Pod) []corev1.Pod { return nil }},
		"finished":    {now: func(p corev1.Pod) []corev1.Pod { p.Status.Phase = corev1.PodFailed; return []corev1.Pod{p} }},
		"made again":  {now: func(p corev1.Pod) []corev1.Pod { p.UID, p.Status = "new", corev1.PodStatus{}; return []corev1.Pod{p} }},
		"still there": {now: func(p corev1.Pod) []corev1.Pod { return []corev1.Pod{p} }, blameIt: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.setPTR(addr1)
			w.setHost(name1)
			cluster, _ := w.connect() // it has no error
			lists := 0
			cluster.Client.(*fake.Clientset).PrependReactor("list", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
				if action.GetNamespace() != "db" {
					return false, nil, nil
				}
				lists++
				return lists > 2, &corev1.PodList{Items: append(tc.now(*w.pods[1]), *w.pods[0])}, nil
			})
			findings, err := Findings(t.Context(), cluster, "db", "etcd", strings.NewReader(refusalOf(nodeAddr, wildcard)))
			if err != nil {
				t.Fatal(err)
			}
			blamed := slices.ContainsFunc(findings, func(f diagnose.Finding) bool { return strings.Contains(f.Message, addr1) })
			if blamed != tc.blameIt {
				t.Errorf("want a finding about %s: %t, got %+v", addr1, tc.blameIt, findings)
			}
		})
	}
}
