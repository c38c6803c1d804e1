package check

import (
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/remedy"
)

const noPodptr = "warning:podptr-missing"

// Each case pastes the printed fix into the Corefile. CoreDNS must start on that, and the members,
// which keep running, must find each other.
func TestFaultsOfDNS(t *testing.T) {
	t.Parallel()
	const narrow = "kubernetes cluster.local {\npods insecure\nttl 30\n}"
	const hosts = "hosts {\n192.0.2.7 git.example.org\n"
	for name, tt := range map[string]struct {
		files         map[string]string
		spoil         func(*pair)
		symptom, want string
		fix           func(*testing.T, report) string
		left          string // the warnings that stay
	}{
		"no-zones": {
			files: only(corefile(narrow)), symptom: refusal, want: "error:no-ptr " + noPodptr, left: noPodptr,
			fix: func(t *testing.T, r report) string { return corefile(r.take(t, remedy.AddReverseZones)) },
		},
		"hosts": {
			files: only(corefile(hosts+"}", kubernetesPlugin)), symptom: "lookup etcd-", want: "error:no-address " + noPodptr, left: noPodptr,
			fix: func(t *testing.T, r report) string {
				return corefile(hosts+r.take(t, remedy.AddFallthrough)+"\n}", kubernetesPlugin)
			},
		},
		"imported": {
			files:   map[string]string{"Corefile": withOptions(), "corp.server": "10.in-addr.arpa {\nforward . " + lab.UpstreamIP + "\n}"},
			symptom: refusal, want: "error:no-ptr",
			fix: func(t *testing.T, r report) string {
				return corefile("podptr", kubernetesPlugin, r.take(t, remedy.MoveForward))
			},
		},
		"alias": {
			files: only(withOptions()), spoil: (*pair).useShortWildcard, symptom: refusal, want: "error:short-wildcard",
			fix: func(t *testing.T, r report) string { return r.withStanza(t) },
		},
		"unready": {
			files: only(withOptions()), symptom: "no such host", want: "error:no-address",
			spoil: func(p *pair) {
				p.service.Spec.PublishNotReadyAddresses = false
				p.etcd().ReadinessProbe = httpProbe("/health", 2381)
			},
			fix: func(t *testing.T, r report) string { return r.withStanza(t) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, name, startDNS(t, name, tt.files))
			if tt.spoil != nil {
				tt.spoil(p)
			}
			p.start()
			p.dns.restart(only(tt.fix(t, p.mustFail(tt.symptom, tt.want))))
			p.mustWork(tt.left)
		})
	}
}

// With --dns the Corefile is unknown, and the fix is that for the plainest kubernetes plugin.
func TestGivenServerAndLog(t *testing.T) {
	t.Parallel()
	p := newPair(t, "one-line", startDNS(t, "one-line", only(corefile("kubernetes cluster.local"))))
	p.start()
	fix := p.mustFail(refusal, "error:no-ptr "+noPodptr).take(t, remedy.AddReverseZones)
	if other := check(t, p.namespace, "error:no-ptr", "--dns", p.dns.addr).take(t, remedy.AddReverseZones); other != fix {
		t.Errorf("with --dns the fix is %q, and without %q", other, fix)
	}
	log, err := p.log(t.Context())
	rig.Check(t, err)
	// The next run must not take the probe's line for a fault.
	if want := `"server-name":"podptr-check.invalid","error":"tls: client didn't provide a certificate"`; !strings.Contains(log, want) {
		t.Errorf("etcd has not logged %s", want)
	}

	p.dns.restart(only(corefile(fix)))
	p.mustWork(noPodptr)
	if r := run(t, log, "etcd", "-n", p.namespace, "--log=-"); r.Code != 0 || len(r.Refusals) == 0 {
		t.Error("want the old log's refusals, and exit code 0")
	}
}

func TestForwardedToStandalone(t *testing.T) {
	t.Parallel()
	standalone := startDNS(t, "standalone", only(withOptions()))
	standalone.stop()
	p := newPair(t, "forwarded", startDNS(t, "forwarder", map[string]string{
		"Corefile":    corefile(kubernetesPlugin),
		"pods.server": lab.PodCIDRv4 + " {\nforward . " + standalone.addr + "\n}",
	}))
	p.start()
	p.mustFail(refusal, "error:no-ptr").Says("to Service kube-system/standalone, which has no ready pod")
	standalone.restart(only(withOptions()))
	p.mustWork("")
}
