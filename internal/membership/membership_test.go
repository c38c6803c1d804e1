package membership

import (
	"strings"
	"testing"

	"github.com/podptr/podptr/internal/testing/fixture"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCheck(t *testing.T) {
	type (
		pod     = *corev1.Pod
		service = *corev1.Service
	)
	for name, tc := range map[string]struct {
		change func(pod, service)
		want   Reason
	}{
		"plain":              {func(pod, service) {}, Member},
		"pending":            {func(p pod, _ service) { p.Status.Phase = corev1.PodPending }, Member},
		"terminating":        {func(p pod, _ service) { p.DeletionTimestamp = new(metav1.Now()) }, Member},
		"more labels":        {func(p pod, _ service) { p.Labels["tier"] = "db" }, Member},
		"succeeded":          {func(p pod, _ service) { p.Status.Phase = corev1.PodSucceeded }, Finished},
		"failed":             {func(p pod, _ service) { p.Status.Phase = corev1.PodFailed }, Finished},
		"host network":       {func(p pod, _ service) { p.Spec.HostNetwork = true }, HostNetwork},
		"no hostname":        {func(p pod, _ service) { p.Spec.Hostname = "" }, NoHostname},
		"no subdomain":       {func(p pod, _ service) { p.Spec.Subdomain = "" }, NoSubdomain},
		"over-long hostname": {func(p pod, _ service) { p.Spec.Hostname = strings.Repeat("a", 64) }, BadName},
		"dotted hostname":    {func(p pod, _ service) { p.Spec.Hostname = "a.b" }, BadName},
		"other subdomain":    {func(p pod, _ service) { p.Spec.Subdomain = "web" }, OtherSubdomain},
		"other namespace":    {func(p pod, _ service) { p.Namespace = "web" }, OtherSubdomain},
		"cluster IP":         {func(_ pod, s service) { s.Spec.ClusterIP = "10.96.0.1" }, NotHeadless},
		"external name":      {func(_ pod, s service) { s.Spec.Type = corev1.ServiceTypeExternalName }, NotHeadless},
		"empty selector":     {func(_ pod, s service) { s.Spec.Selector = map[string]string{} }, NoSelector},
		"other label value":  {func(p pod, _ service) { p.Labels["app"] = "etcd2" }, SelectorMismatch},
		"missing label":      {func(_ pod, s service) { s.Spec.Selector["tier"] = "" }, SelectorMismatch},
	} {
		t.Run(name, func(t *testing.T) {
			p, s := fixture.Member("db", "etcd", "etcd-0"), fixture.Headless("db", "etcd")
			tc.change(p, s)
			if got := Check(p, s); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestPublishes(t *testing.T) {
	if !Publishes(fixture.Headless("db", "etcd")) {
		t.Error("publishNotReadyAddresses: got false")
	}
	if Publishes(&corev1.Service{}) {
		t.Error("plain Service: got true")
	}
	for value, want := range map[string]bool{"true": true, "True": true, "false": false, "": false, "yes": false} {
		svc := &corev1.Service{}
		svc.Annotations = map[string]string{"service.alpha.kubernetes.io/tolerate-unready-endpoints": value}
		if got := Publishes(svc); got != want {
			t.Errorf("annotation %q: got %v, want %v", value, got, want)
		}
	}
}
