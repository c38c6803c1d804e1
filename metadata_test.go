package podptr

import (
	"testing"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	_ "github.com/coredns/coredns/plugin/template"
	_ "github.com/coredns/coredns/plugin/view"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

func TestAViewTellsForwardersFromPods(t *testing.T) {
	const tests = "127.0.0.1"
	onHost := func(p *corev1.Pod) { p.Spec.HostNetwork = true }
	for name, tc := range map[string]struct {
		client fakeapi.Object
		forbid string
		want   string
	}{
		"a pod":                  {fixture.Pod("web", "p", tests), "", "pods."},
		"a member":               {fixture.Member("kube-system", "etcd", "etcd-0", tests), "", "pods."},
		"a pod among forwarders": {fixture.Pod("kube-system", "p", tests), "", "forwarders."},
		"a node":                 {fixture.With(fixture.Pod("web", "p", tests), onHost), "", "forwarders."},
		"an unknown address":     {fixture.Pod("web", "p", unassigned), "", "forwarders."},
		"a pod, before the sync": {fixture.Pod("web", "p", tests), "services", "forwarders."},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, fixture.Headless("kube-system", "etcd"), tc.client)
			s.api.SetFaults(fakeapi.Faults{Forbid: tc.forbid})
			rest := func(answer string) string {
				return "BIND\n podptr {\n kubeconfig " + writeKubeconfig(t, s.apiURL) + "\n }\n template IN PTR {\n answer \"{{ .Name }} 7 PTR " + answer + "\"\n }\n}\n"
			}
			corefile := "in-addr.arpa:0 ip6.arpa:0 {\n metadata\n view forwarders {\n expr metadata('podptr/forwarder') != 'false'\n }\n" +
				rest("forwarders.") + ".:0 {\n" + rest("pods.")
			if tc.forbid == "" {
				s.serve(corefile)
				s.wantWatches(2, 2)
			} else {
				s.mustLoad(corefile)
			}
			s.want("192.0.2.1", dns.TypePTR, "NOERROR aa 7 PTR "+tc.want+" |")
		})
	}
}
