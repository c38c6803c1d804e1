package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/certtest"
)

func reissue(p *pair, r report) { p.issue(r.words(p.t, remedy.Reissue)...) }

// Each case has etcd's own settings or certificate at fault, under a sound DNS.
func TestFaultsOfEtcd(t *testing.T) {
	t.Parallel()
	dns := startDNS(t, "sound", only(withOptions()))
	for name, tt := range map[string]struct {
		spoil         func(*pair)
		symptom, want string
		fix           func(*pair, report)
	}{
		"common-name": {func(p *pair) { p.issue() }, "x509: ", "error:no-sans", reissue},
		// Only the peer port and the log can tell the certificate.
		"script": {func(p *pair) {
			p.useShortWildcard()
			p.useScript("")
		}, refusal, "error:short-wildcard", func(p *pair, r report) {
			r.Says("the certificate on the peer port has the SANs")
			p.issue(append(r.words(p.t, remedy.Reissue), "*.etcd.script.svc")...)
		}},
		"config-file": {func(p *pair) { useConfigFile(p, "listen-peer-urls: https://0.0.0.0:2380", "  allowed-cn: [member]") }, "authentication failed", "error:cert-not-allowed", func(p *pair, r report) {
			r.Says("--peer-cert-allowed-cn is member")
			setCommonName(p, r)
		}},
		"allowed-hostname": {func(p *pair) { p.setFlags("--peer-cert-allowed-hostname=peer.example.org") }, "authentication failed", "error:cert-not-allowed",
			func(p *pair, r report) {
				p.issue(append(r.words(p.t, remedy.Reissue), "*.etcd.allowed-hostname.svc.cluster.local")...)
			}},
		"allowed-cn": {func(p *pair) { p.setFlags("--peer-cert-allowed-cn=member") }, "authentication failed", "error:cert-not-allowed", setCommonName},
		// Another certificate from that CA would change nothing.
		"expired-ca": {func(p *pair) {
			expired := *certtest.CA(p.t).Certificate
			expired.NotAfter, expired.PublicKey = time.Now().Add(-time.Hour), nil
			var err error
			p.tls, err = certtest.Sign(p.t, &expired, nil).SecretData("etcd", "*.etcd.expired-ca.svc.cluster.local")
			rig.Check(p.t, err)
		}, "expired", "error:untrusted", func(p *pair, r report) {
			r.Says("Replace the expired CA CN=ca")
			p.issue("*.etcd.expired-ca.svc.cluster.local")
		}},
		"new-ca": {func(p *pair) {
			other, err := pki.NewCA("other")
			rig.Check(p.t, err)
			p.tls["ca.crt"] = other.CertPEM
		}, "unknown authority", "error:untrusted", func(p *pair, _ report) { p.tls["ca.crt"] = slices.Concat(p.tls["ca.crt"], cluster.CA.CertPEM) }},
		"ca-first": {func(p *pair) { p.tls["tls.crt"] = slices.Concat(cluster.CA.CertPEM, p.tls["tls.crt"]) }, "private key does not match", "error:cert-unusable",
			func(p *pair, _ report) { p.tls["tls.crt"] = p.tls["tls.crt"][len(cluster.CA.CertPEM):] }},
		// As in the StatefulSet guide of etcd.io, an annotation names the Service.
		"annotation": {func(p *pair) {
			p.pod.Annotations = map[string]string{"serviceName": "etcd"}
			p.etcd().Env = append(p.etcd().Env, fieldVariable("SERVICE", "metadata.annotations['serviceName']"))
			p.replaceInFlags(".etcd.annotation.svc.cluster.local", ".$(SERVICE)")
		}, "certificate is valid for", "error:member-not-covered", reissue},
		"chart-domain": {func(p *pair) {
			p.issue("*.etcd.chart-domain.svc.cluster.local", "*.etcd.chart-domain.svc.corp.example")
			p.replaceInFlags("cluster.local", "corp.example")
		}, "no such host", "error:no-address", func(p *pair, r report) {
			p.setFlags(r.words(p.t, remedy.SetPeerURLs, "HOSTNAME", "$(POD)")...)
		}},
		// etcd 3.7 has dropped this name of the skip flag, and only warns of the variable.
		"stale-skip": {func(p *pair) {
			p.useShortWildcard()
			p.etcd().Env = append(p.etcd().Env, corev1.EnvVar{Name: "ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION", Value: "true"})
		}, refusal, "error:short-wildcard", reissue},
		"sidecar": {func(p *pair) {
			p.setFlags("--listen-peer-urls=https://127.0.0.1:12380")
			addProxy(p)
		}, refusal, "error:source-rewritten", func(p *pair, r report) {
			r.Says("has the sidecar istio-proxy")
			p.setFlags(r.words(p.t, remedy.SkipAddressCheck)...)
		}},
		"config-file-sidecar": {func(p *pair) {
			useConfigFile(p, "listen-peer-urls: https://127.0.0.1:12380\npeer-skip-client-san-verification: true", "")
			addProxy(p)
		}, refusal, "error:source-rewritten", func(p *pair, r report) {
			useConfigFile(p, "listen-peer-urls: https://127.0.0.1:12380", strings.Split(r.take(p.t, remedy.SkipAddressCheck), "\n")[1])
		}},
		"skip-in-a-comment": {func(p *pair) {
			p.useShortWildcard()
			p.etcd().Command, p.etcd().Args = []string{"sh", "-c", "# --peer-skip-client-san-verification\nexec etcd " + strings.Join(p.etcd().Args, " ")}, nil
		}, refusal, "error:short-wildcard", reissue},
		// The pods get new addresses at each start, so no SAN would do.
		"pod-addresses": {func(p *pair) {
			p.etcd().Env = append(p.etcd().Env, fieldVariable("IP", "status.podIP"))
			p.setFlags("--initial-advertise-peer-urls=https://$IP:2380", "--initial-cluster=etcd-0=https://$(of 0):2380,etcd-1=https://$(of 1):2380")
			p.etcd().Command = []string{"sh", "-c", `of() { until nslookup -type=a etcd-$1.etcd.pod-addresses.svc.cluster.local. | busybox awk '/^Address: /{print $2; found=1} END{exit !found}'; do sleep 1; done; }
				exec etcd ` + strings.Join(p.etcd().Args, " ")}
			p.etcd().Args = nil
		}, "any IP SANs", "error:member-not-covered", func(p *pair, r report) {
			p.etcd().Command[2] += " " + strings.Join(r.words(p.t, remedy.SetPeerURLs, "HOSTNAME", "$POD"), " ")
		}},
		"no-way-to-dns": {func(p *pair) {
			p.pod.Spec.InitContainers = []corev1.Container{{
				Name: "deny", Image: p.etcd().Image, Command: strings.Fields("busybox ip route add unreachable " + p.dns.addr),
				SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_ADMIN"}}},
			}}
		}, "lookup etcd-", "error:dns-unreachable", func(p *pair, _ report) { reportEarly(&p.pod.Spec) }},
		"no-such-nameserver": {func(p *pair) { p.pod.Spec.DNSConfig.Nameservers = []string{"10.96.0.99"} }, "lookup etcd-", "error:dns-unreachable",
			func(p *pair, r report) {
				r.Says("10.96.0.99 is in the range for Services, and no Service has that address")
				p.pod.Spec.DNSConfig.Nameservers = []string{p.dns.addr}
			}},
		"scheme": {func(p *pair) { p.setFlags("--listen-peer-urls=http://0.0.0.0:2380") }, "prober detected", "error:scheme-mismatch",
			func(p *pair, _ report) { p.setFlags("--listen-peer-urls=https://0.0.0.0:2380") }},
		"wrong-port": {func(p *pair) { p.setFlags("--listen-peer-urls=https://0.0.0.0:2390") }, "connection refused", "error:unexplained",
			func(p *pair, _ report) { p.setFlags("--listen-peer-urls=https://0.0.0.0:2380") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, name, dns)
			tt.spoil(p)
			p.start()
			tt.fix(p, p.mustFail(tt.symptom, tt.want))
			p.start()
			p.mustWork("")
		})
	}
}

// addProxy passes the peers' connections on to port 12380, as a mesh does.
func addProxy(p *pair) {
	p.pod.Spec.Containers = append(p.pod.Spec.Containers, corev1.Container{
		Name: "istio-proxy", Image: p.etcd().Image, Command: strings.Fields("busybox nc -ll -p 2380 -e busybox nc 127.0.0.1 12380"),
	})
}

// useConfigFile moves the settings to files, with more lines at the top level and in the peers' section. The flags stay, and are ignored.
func useConfigFile(p *pair, top, peerSection string) {
	files := map[string]string{}
	for _, name := range p.members {
		files[name] = fmt.Sprintf(`
name: %[1]s
data-dir: /tmp/data
listen-metrics-urls: http://0.0.0.0:2381
%[3]s
initial-advertise-peer-urls: https://%[1]s.%[2]s
initial-cluster: etcd-0=https://etcd-0.%[2]s,etcd-1=https://etcd-1.%[2]s
peer-transport-security:
  cert-file: /tls/tls.crt
  key-file: /tls/tls.key
  trusted-ca-file: /tls/ca.crt
%[4]s
`, name, "etcd."+p.namespace+".svc.cluster.local:2380", top, peerSection)
	}
	p.mount(files)
	p.setFlags("--config-file=/files/$(POD)")
}

// Stock DNS without the reverse zones is no fault where etcd checks no address.
func TestNoAddressIsChecked(t *testing.T) {
	t.Parallel()
	dns := startDNS(t, "forward-only", only(corefile("kubernetes cluster.local")))
	for name, change := range map[string]func(*pair){
		"plain-http": func(p *pair) { p.replaceInFlags("https:", "http:") },
		"auto-tls":   func(p *pair) { p.setFlags("--peer-auto-tls", "--peer-cert-file=", "--peer-key-file=") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, name, dns)
			// A member resolves its bare name by its own hosts file, and no peer dials that.
			p.setFlags("--initial-advertise-peer-urls=https://$(POD):2380")
			change(p)
			p.start()
			p.mustWork("").Says("checks no certificate and no address")
		})
	}
}

// setCommonName reissues the peer certificate with the Common Name that the fix gives.
func setCommonName(p *pair, r report) {
	p.issueAs(r.words(p.t, remedy.SetCommonName)[0], "*.etcd."+p.namespace+".svc.cluster.local")
}
