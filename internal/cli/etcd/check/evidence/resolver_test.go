package evidence

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/testing/fixture"
)

func TestSearchPath(t *testing.T) {
	for name, tt := range map[string]struct {
		host string
		spec corev1.PodSpec
		want string
	}{
		"short":    {host: "a.b", want: "a.b.db.svc.local a.b.svc.local a.b.local a.b"},
		"absolute": {host: "a.b.", want: "a.b."},
		"ndots": {
			host: "a.b", want: "a.b a.b.db.svc.local a.b.svc.local a.b.local a.b.corp",
			spec: corev1.PodSpec{DNSConfig: &corev1.PodDNSConfig{Searches: []string{"corp"}, Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("1")}}}},
		},
		"policy None": {
			host: "a", want: "a.corp a",
			spec: corev1.PodSpec{DNSPolicy: corev1.DNSNone, DNSConfig: &corev1.PodDNSConfig{Searches: []string{"corp"}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := fixture.Pod("db", "p")
			pod.Spec = tt.spec
			if got := strings.Join(resolvConf(pod, "local").NameList(tt.host), " ") + " "; strings.ReplaceAll(got, ". ", " ") != strings.TrimSuffix(tt.want, ".")+" " {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}
