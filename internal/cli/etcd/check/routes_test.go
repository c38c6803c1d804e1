package check

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/testing/fixture"
)

func (w *world) dropPTRs() { w.setPTR(addr0); w.setPTR(addr1) }

// addPlugin puts a directive in the Corefile's server block.
func (w *world) addPlugin(directive string) {
	w.corefile = strings.Replace(w.corefile, "{\n", "{\n"+directive+"\n", 1)
}

// forwardTo has stock cluster DNS forward the pods' reverse zone, by an imported file.
func (w *world) forwardTo(addr string) {
	w.stock()
	w.corefile += "import *.server\n"
	w.imports["pods.server"] = "10.244.0.0/16:53 {\n forward . " + addr + "\n}\n"
}

// standalone forwards the zone to a Service with one pod.
func (w *world) standalone(podptr, ready bool) {
	pod := w.dnsPod("standalone", "standalone-0", podptr)
	if !ready {
		pod.Status.Conditions = nil
	}
	w.others = append(w.others, pod, fixture.Service("kube-system", "standalone", "10.96.0.53"))
	w.forwardTo("10.96.0.53:53")
}

func TestRoutes(t *testing.T) {
	testDiagnoses(t, []diagnosisCase{
		{name: "to a standalone podptr", spoil: func(w *world) { w.standalone(true, true) }, verdicts: bothAccepted, says: "forwarded to Service kube-system/standalone"},
		{name: "to a Service without podptr", spoil: func(w *world) { w.standalone(false, true) },
			findings: "warning:podptr-missing", verdicts: bothAccepted, says: "standalone-0 runs without"},
		{name: "to one that is down", spoil: func(w *world) {
			w.standalone(true, false)
			w.zones[0].ignoresPTR, w.zones[1].ignoresPTR = true, true
		}, findings: "error:no-ptr", verdicts: bothRefused, says: "which has no ready pod.\netcd-0 (10.244.0.10): no reply"},
		{name: "to a server that knows the members", spoil: func(w *world) { w.forwardTo("192.0.2.1") }, verdicts: bothAccepted, says: "Whether that server runs podptr is unknown"},
		{name: "to a server that does not", spoil: func(w *world) { w.forwardTo("192.0.2.1"); w.podptr = [2]bool{true, true}; w.dropPTRs() },
			findings: "error:no-ptr", verdicts: bothRefused, says: "imported from ConfigMap coredns:pods.server, forwards the pods' reverse zone to 192.0.2.1"},
		{name: "a block for the cluster domain alone", spoil: func(w *world) {
			w.corefile = strings.Replace(w.corefile, ".:53", "cluster.local", 1) + ". {\n forward . /etc/resolv.conf\n}\n"
			w.dropPTRs()
		}, findings: "error:no-ptr", verdicts: bothRefused, says: "to the zones of the server block"},
		{name: "a template takes the PTR", spoil: func(w *world) { w.stock(); w.addPlugin("template IN PTR in-addr.arpa"); w.dropPTRs() },
			findings: "error:no-ptr warning:podptr-missing", verdicts: bothRefused, says: "the template plugin takes the query", omits: "cached"},
		{name: "a template takes it beside podptr", spoil: func(w *world) { w.addPlugin("template IN PTR in-addr.arpa"); w.dropPTRs() },
			findings: "error:no-ptr", verdicts: bothRefused, says: "the template plugin takes the query", omits: "Read the log"},
		{name: "hosts takes the name", spoil: func(w *world) { w.addPlugin("hosts {\n 192.0.2.7 a.example\n}"); w.setHost(name1); w.flags(fullURL) },
			findings: "error:no-address", verdicts: secondRefused, says: "the hosts plugin takes the query"},
		{name: "hosts falls through", spoil: func(w *world) { w.addPlugin("hosts {\n fallthrough\n}"); w.setHost(name1); w.flags(fullURL) },
			findings: "error:no-address", verdicts: secondRefused, omits: "hosts plugin"},
		{name: "a rewrite", spoil: func(w *world) { w.addPlugin("rewrite name suffix .local .example"); w.setHost(name1); w.flags(fullURL) },
			findings: "error:no-address", verdicts: secondRefused, says: "whether rewrite changes"},
		{name: "podptr excludes the Service", spoil: func(w *world) { w.corefile = strings.Replace(w.corefile, "podptr", "podptr {\n exclude db\n }", 1) },
			findings: "warning:podptr-missing", verdicts: bothAccepted, says: `"exclude" leaves out Service db/etcd`},
	})
}

func TestNameserverOfThePods(t *testing.T) {
	ask := func(nameserver string) func(*world) {
		return func(w *world) {
			service := fixture.Service("kube-system", "standalone", "10.96.0.53")
			service.Spec.Selector = map[string]string{"app": "kube-dns"}
			w.others = append(w.others, service)
			for _, pod := range w.pods {
				pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{nameserver}}
			}
		}
	}
	testDiagnoses(t, []diagnosisCase{
		{name: "a Service", spoil: ask("10.96.0.53"), verdicts: bothAccepted, says: "behind Service kube-system/standalone"},
		{name: "elsewhere", spoil: ask("10.0.0.53"), verdicts: bothAccepted, says: "DNS is at 10.0.0.53"},
	})
}
