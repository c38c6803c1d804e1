package check

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/testing/certtest"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// issueFrom mounts a certificate from issuer, and has the members trust trusted.
func (w *world) issueFrom(issuer, trusted *pki.KeyPair, sans ...string) *pki.KeyPair {
	cert := certtest.Sign(w.t, pki.Template("etcd", sans...), issuer)
	w.mount(cert)
	w.secret.Data["ca.crt"] = trusted.CertPEM
	w.flags("--peer-trusted-ca-file=/tls/ca.crt")
	return cert
}

// peerURLs sets both flags. In each host, % stands for the pod's name.
func (w *world) peerURLs(advertised, initialCluster string) {
	url := func(host, pod string) string { return "https://" + strings.ReplaceAll(host, "%", pod) + ":2380" }
	w.flags("--initial-advertise-peer-urls="+url(advertised, "$(HOSTNAME)"),
		"--initial-cluster=etcd-0="+url(initialCluster, "etcd-0")+",etcd-1="+url(initialCluster, "etcd-1"))
}

func TestTrust(t *testing.T) {
	intermediate := func(w *world) *pki.KeyPair {
		root := certtest.CA(w.t)
		ca := certtest.Sign(w.t, fixture.With(pki.Template("intermediate"), func(c *x509.Certificate) {
			c.IsCA, c.BasicConstraintsValid, c.KeyUsage = true, true, x509.KeyUsageCertSign
		}), root)
		w.issueFrom(ca, root, wildcard)
		return ca
	}
	reissuedCA := func(w *world) { w.issueFrom(certtest.CA(w.t), certtest.CA(w.t), wildcard) }
	unloadable := func(name string, spoil func(w *world, pem []byte) []byte) diagnosisCase {
		return diagnosisCase{name: name, findings: "error:cert-unusable", verdicts: bothRefused, says: "cannot load",
			spoil: func(w *world) { w.secret.Data["tls.crt"] = spoil(w, w.secret.Data["tls.crt"]) }}
	}
	testDiagnoses(t, []diagnosisCase{
		{name: "the CA was reissued", spoil: reissuedCA, findings: "error:untrusted", verdicts: bothRefused, says: "Secret peer:ca.crt holds 1 CA: CN=ca"},
		{name: "the members still have the old CA", spoil: func(w *world) { reissuedCA(w); w.running() }, findings: "warning:untrusted", verdicts: bothAccepted},
		{name: "with its intermediate", spoil: func(w *world) {
			ca := intermediate(w)
			w.secret.Data["tls.crt"] = slices.Concat(w.secret.Data["tls.crt"], ca.CertPEM)
		}, verdicts: bothAccepted},
		{name: "without its intermediate", spoil: func(w *world) { intermediate(w) }, findings: "error:untrusted", verdicts: bothRefused, says: "issued by CN=intermediate"},
		{name: "expired, from the right CA", spoil: func(w *world) {
			ca := certtest.CA(w.t)
			w.issueFrom(ca, ca)
			w.secret.Data["tls.crt"] = certtest.Sign(w.t, fixture.With(pki.Template("etcd", wildcard), func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }), ca).CertPEM
			delete(w.secret.Data, "tls.key")
		}, findings: "error:cert-unusable", verdicts: bothRefused, says: "expired on"},
		{name: "a given certificate from another CA", spoil: func(w *world) {
			ca := certtest.CA(w.t)
			w.issueFrom(ca, ca, wildcard)
			w.args = append(w.args, "--cert", w.file(certtest.New(w.t, wildcard).CertPEM))
		}, findings: "warning:untrusted", verdicts: bothAccepted},
		{name: "no CA file", spoil: func(*world) {}, verdicts: bothAccepted, says: "The chain to the CA was not verified"},
		{name: "another Common Name", spoil: func(w *world) { w.flags("--peer-cert-allowed-cn=member") },
			findings: "error:cert-not-allowed", verdicts: bothRefused, says: "this Common Name, and restart the members:\n  member\n"},
		{name: "one of several Common Names", spoil: func(w *world) { w.flags("--peer-cert-allowed-cn=member,etcd") }, verdicts: bothAccepted},
		{name: "a Common Name that a script fills in", spoil: func(w *world) { w.flags("--peer-cert-allowed-cn=$CN") }, verdicts: bothAccepted},
		{name: "another hostname", spoil: func(w *world) { w.flags("--peer-cert-allowed-hostname=peer.example.org") },
			findings: "error:cert-not-allowed", verdicts: bothRefused, says: "\n  peer.example.org\n"},
		{name: "a hostname under the wildcard", spoil: func(w *world) { w.flags("--peer-cert-allowed-hostname=" + name0) }, verdicts: bothAccepted},
		unloadable("DER", func(w *world, _ []byte) []byte { return certtest.New(w.t, wildcard).Raw }),
		unloadable("a byte-order mark", func(_ *world, pem []byte) []byte { return slices.Concat([]byte("\ufeff"), pem) }),
		unloadable("the CA first", func(w *world, pem []byte) []byte { return slices.Concat(certtest.CA(w.t).CertPEM, pem) }),
		unloadable("another key's", func(w *world, _ []byte) []byte { return certtest.New(w.t, wildcard).CertPEM }),
	})
}

func TestPeerPort(t *testing.T) {
	// noPTRs would be an error if etcd checked addresses.
	noPTRs := func(w *world) { w.dropReverseZones(); w.dropPTRs() }
	script := func(w *world, san string) {
		w.hideSettings()
		w.servePeers(serveTLS(certtest.New(w.t, san), tls.RequireAnyClientCert))
	}
	testDiagnoses(t, []diagnosisCase{
		{name: "a script's certificate", spoil: func(w *world) { script(w, "*.etcd.db.svc") },
			findings: "error:short-wildcard", verdicts: bothRefused, says: "the certificate on the peer port has the SANs"},
		{name: "a script may skip the check", spoil: func(w *world) { script(w, "*.etcd.db.svc"); w.running() }, findings: "warning:short-wildcard", verdicts: bothAccepted},
		{name: "not the mounted one", spoil: func(w *world) { w.servePeers(serveTLS(certtest.New(w.t, name0), tls.RequireAnyClientCert)) },
			findings: "error:member-not-covered", verdicts: secondRefused, says: "does not serve Secret peer:tls.crt"},
		{name: "plain HTTP", spoil: func(w *world) { noPTRs(w); w.servePeers(servePlainHTTP) }, verdicts: bothAccepted, says: "plain HTTP"},
		{name: "plain HTTP, by the settings", spoil: func(w *world) { noPTRs(w); w.flags("--listen-peer-urls=http://0.0.0.0:2380") }, verdicts: bothAccepted},
		{name: "auto-TLS", spoil: func(w *world) {
			noPTRs(w)
			w.hideSettings()
			own := fixture.With(pki.Template("", "0.0.0.0"), func(c *x509.Certificate) { c.Subject = pkix.Name{Organization: []string{"etcd"}} })
			w.servePeers(serveTLS(certtest.Sign(w.t, own, nil), tls.NoClientCert))
		}, verdicts: bothAccepted, says: "auto-TLS"},
		{name: "no client certificate, so only the dialled name counts", spoil: func(w *world) {
			noPTRs(w)
			w.servePeers(serveTLS(certtest.New(w.t, name0), tls.NoClientCert))
		}, findings: "error:member-not-covered", verdicts: secondRefused},
		{name: "another port", spoil: func(w *world) {
			w.flags("--listen-peer-urls=https://0.0.0.0:2390")
			w.ports["etcd-1:2390"] = serveTLS(certtest.New(w.t, name0), tls.RequireAnyClientCert)
		}, findings: "error:member-not-covered", verdicts: secondRefused, says: "Could not ask the peer port of etcd-0,"},
	})
}

func TestPeerURLs(t *testing.T) {
	const full, foreign = "%.etcd.db.svc.cluster.local", "%.etcd.db.svc.corp.example"
	testDiagnoses(t, []diagnosisCase{
		{name: "a bare name that only the member resolves", spoil: func(w *world) { w.peerURLs("%", full) }, verdicts: bothAccepted},
		{name: "a bare name that peers dial", spoil: func(w *world) { w.issue(wildcard, "etcd-0", "etcd-1"); w.peerURLs("%", "%") },
			findings: "error:no-address", verdicts: bothRefused},
		{name: "a cluster of one", spoil: func(w *world) {
			w.pods = w.pods[:1]
			w.issue(wildcard, "etcd-0")
			w.flags("--initial-cluster=etcd-0=https://etcd-0:2380")
		}, verdicts: "accepted"},
		{name: "another domain in --initial-cluster", spoil: func(w *world) { w.issue(wildcard, "*.etcd.db.svc.corp.example"); w.peerURLs(full, foreign) },
			findings: "error:no-address", verdicts: bothRefused, says: "\n  --initial-cluster=etcd-0=https://" + name0 + ":2380,etcd-1=https://" + name1 + ":2380\n"},
		{name: "an --initial-cluster that a formed cluster ignores", spoil: func(w *world) { w.peerURLs(full, foreign); w.running() },
			findings: "warning:member-not-covered warning:no-address", verdicts: bothAccepted},
		{name: "an advertised name that does not resolve", spoil: func(w *world) { w.peerURLs(foreign, full) },
			findings: "error:no-address", verdicts: bothRefused, says: "the name that it advertises"},
		{name: "a short name without a search path", spoil: func(w *world) {
			w.issue(wildcard, "*.etcd")
			w.peerURLs("%.etcd", "%.etcd")
			w.editPods(func(pod *corev1.Pod) { pod.Spec.DNSPolicy = corev1.DNSNone })
		}, findings: "error:no-address", verdicts: bothRefused, says: "search path"},
	})
}

func TestRisks(t *testing.T) {
	add := func(name string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name}) }
	}
	addInit := func(name string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Spec.InitContainers = []corev1.Container{{Name: name}} }
	}
	image := func(tag string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "example.org/etcd:" + tag }
	}
	testDiagnoses(t, []diagnosisCase{
		{name: "a second container", spoil: func(w *world) { w.install(); w.editPods(add("backup")) },
			findings: "warning:late-address", verdicts: bothAccepted, says: "\n  kubectl podptr configure --set 'assume db/etcd'\n"},
		{name: "a hook", spoil: func(w *world) {
			w.editPods(func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = []string{"/bin/etcd"} })
			w.pods[1].Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: new(corev1.LifecycleHandler)}
		},
			findings: "warning:late-address", verdicts: bothAccepted, says: "\n  initContainers:\n"},
		{name: "an image that may have no other program", spoil: func(w *world) {
			w.editPods(add("backup"))
			w.editPods(func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = []string{"/keeper"} })
		}, findings: "warning:late-address", verdicts: bothAccepted, says: "any that exits at once", omits: "command:"},
		{name: "on a network that announces addresses", spoil: func(w *world) {
			w.editPods(add("backup"))
			w.service.Spec.Ports = []corev1.ServicePort{{Port: 2380}}
			w.editPods(func(pod *corev1.Pod) {
				pod.Annotations = map[string]string{"cni.projectcalico.org/podIPs": pod.Status.PodIP + "/32"}
			})
		}, verdicts: bothAccepted, says: "(Calico) announces addresses", omits: "assume"},
		{name: "with assume for a pattern", spoil: func(w *world) {
			w.editPods(add("backup"))
			w.corefile = strings.Replace(w.corefile, "podptr", "podptr {\n assume */etcd\n }", 1)
		}, verdicts: bothAccepted},
		{name: "with an init container", spoil: func(w *world) { w.editPods(add("backup")); w.editPods(addInit("init")) }, verdicts: bothAccepted},
		{name: "with assume", spoil: func(w *world) {
			w.editPods(add("backup"))
			w.corefile = strings.Replace(w.corefile, "podptr", "podptr {\n assume db\n }", 1)
		}, verdicts: bothAccepted},
		{name: "a sidecar", spoil: func(w *world) { w.editPods(addInit("linkerd-proxy")) },
			findings: "warning:source-rewritten", verdicts: bothAccepted, says: `config.linkerd.io/skip-inbound-ports: "2380"`},
		{name: "a sidecar that leaves the port alone", spoil: func(w *world) {
			w.editPods(addInit("istio-proxy"))
			w.editPods(func(pod *corev1.Pod) {
				pod.Annotations = map[string]string{"traffic.sidecar.istio.io/excludeInboundPorts": "2379, 2380"}
			})
		}, verdicts: bothAccepted},
		{name: "a sidecar's address in the certificate", spoil: func(w *world) { w.editPods(addInit("istio-proxy")); w.issue(wildcard, "127.0.0.6") }, verdicts: bothAccepted},
		{name: "too old, by the image", spoil: func(w *world) { w.editPods(image("v3.2.4")) }, findings: "error:etcd-too-old", verdicts: bothRefused, says: "runs etcd 3.2.4"},
		{name: "too old for wildcards only", spoil: func(w *world) { w.editPods(image("v3.2.4")); w.issue(name0, name1) }, verdicts: bothAccepted},
		{name: "the log overrules the image", spoil: func(w *world) { w.editPods(image("v3.2.4")); w.running() }, verdicts: bothAccepted},
		{name: "too old to check addresses", spoil: func(w *world) { w.editPods(image("v3.1.20")); w.setPTR(addr1) }, verdicts: bothAccepted},
		{name: "a skip flag that the release ignores", spoil: func(w *world) {
			w.issue("*.etcd.db.svc")
			w.editPods(func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION", Value: "true"}}
			})
			w.editPods(image("3.5.21-0"))
		}, findings: "error:short-wildcard", verdicts: bothRefused, says: "etcd 3.5.21 does not heed"},
	})
}
