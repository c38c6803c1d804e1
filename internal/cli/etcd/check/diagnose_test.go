package check

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/testing/certtest"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// A diagnosisCase spoils a healthy world.
type diagnosisCase struct {
	name     string
	spoil    func(*world)
	findings string // as "severity:code", in order
	verdicts string
	// states are the members', and then the quorum. They are not compared if this is empty.
	states string
	says   string // text somewhere in the findings or notes
	omits  string
	// unchecked is set if the exit code is 2, although there is a report.
	unchecked bool
}

const fullURL = "--initial-advertise-peer-urls=https://$(HOSTNAME).etcd.db.svc.cluster.local:2380"

const (
	bothAccepted  = "accepted accepted"
	bothRefused   = "refused refused"
	secondRefused = "accepted refused"
)

func testDiagnoses(t *testing.T, cases []diagnosisCase) {
	t.Helper()
	for _, tt := range cases {
		t.Run(tt.name, func(t *testing.T) { synctest.Test(t, tt.test) })
	}
}

func (tt diagnosisCase) test(t *testing.T) {
	w := newWorld(t)
	tt.spoil(w)
	r, code := w.report()
	var findings, verdicts, states []string
	text := strings.Join(r.Notes, "\n")
	for _, o := range r.Down {
		text += "\n" + o.Name + ": " + o.Status + "\n" + o.LastError + "\n"
	}
	for _, f := range r.Findings {
		findings = append(findings, fmt.Sprintf("%s:%s", f.Severity, f.Code))
		text += "\n" + f.Message + "\n" + f.Fix + "\n"
		if f.Fix == "" || !strings.Contains(f.Message, "\n") {
			t.Errorf("%s lacks a fix or evidence", f.Code)
		}
	}
	for _, m := range r.Members {
		verdicts, states = append(verdicts, m.Verdict), append(states, string(m.State))
	}
	if got := strings.Join(append(states, string(r.Quorum)), " "); tt.states != "" && got != tt.states {
		t.Errorf("states are %q, want %q", got, tt.states)
	}
	if got := strings.Join(findings, " "); got != tt.findings {
		t.Errorf("findings are %q, want %q", got, tt.findings)
	}
	if got := strings.Join(verdicts, " "); got != tt.verdicts {
		t.Errorf("verdicts are %q, want %q", got, tt.verdicts)
	}
	wantCode := 0
	if strings.Contains(tt.findings, "error:") {
		wantCode = 1
	} else if tt.unchecked {
		wantCode = 2
	}
	if code != wantCode {
		t.Errorf("exit code is %d, want %d", code, wantCode)
	}
	if !strings.Contains(text, tt.says) || tt.omits != "" && strings.Contains(text, tt.omits) {
		t.Errorf("want %q and not %q in the report", tt.says, tt.omits)
	}
	if t.Failed() {
		t.Log(text)
	}
}

func (w *world) reissue(change func(*x509.Certificate)) {
	w.mount(certtest.Sign(w.t, fixture.With(pki.Template("etcd", wildcard), change), nil))
}

func TestCertificateFindings(t *testing.T) {
	const shortURL = "--initial-advertise-peer-urls=https://$(HOSTNAME).etcd.db.svc:2380"
	testDiagnoses(t, []diagnosisCase{
		{name: "healthy", spoil: func(*world) {}, verdicts: bothAccepted, says: "Secret peer:tls.crt"},
		{name: "wildcard after svc", spoil: func(w *world) { w.issue("*.etcd.db.svc") },
			findings: "error:short-wildcard", verdicts: bothRefused, says: "  alias svc db/etcd\n"},
		{name: "wildcard after the namespace", spoil: func(w *world) { w.issue("*.etcd.db", "localhost") },
			findings: "error:short-wildcard", verdicts: bothRefused, says: "  alias namespace db/etcd\n"},
		{name: "wildcard after the Service", spoil: func(w *world) { w.issue("*.etcd") },
			findings: "error:short-wildcard", verdicts: bothRefused, says: "  alias service db/etcd\n"},
		{name: "no alias helps a peer that dials the full name", spoil: func(w *world) { w.issue("*.etcd.db.svc"); w.flags(fullURL) },
			findings: "error:short-wildcard", verdicts: bothRefused, says: "  " + wildcard + "\n", omits: "alias"},
		{name: "short wildcard with its alias", spoil: func(w *world) {
			w.issue("*.etcd.db.svc")
			w.flags(shortURL)
			w.setPTR(addr0, name0, "etcd-0.etcd.db.svc")
			w.setPTR(addr1, name1, "etcd-1.etcd.db.svc")
		}, verdicts: bothAccepted},
		{name: "short exact names pass by the search path", spoil: func(w *world) { w.issue("etcd-0.etcd", "etcd-1.etcd.db.svc") }, verdicts: bothAccepted},
		{name: "dialled by a short name that is not covered", spoil: func(w *world) { w.flags(shortURL) },
			findings: "error:member-not-covered", verdicts: bothRefused, says: "  *.etcd.db.svc\n"},
		{name: "another domain in the certificate", spoil: func(w *world) { w.issue("*.etcd.db.svc", "*.etcd.db.svc.corp.example") },
			findings: "error:wrong-domain", verdicts: bothRefused, says: "corp.example, but this cluster's is cluster.local"},
		{name: "another domain in the cluster", spoil: (*world).moveDomain,
			findings: "error:wrong-domain", verdicts: bothRefused, says: "  *.etcd.db.svc.corp.example\n"},
		{name: "another domain, known only from PTRs", spoil: func(w *world) { w.moveDomain(); w.forbid = []string{"configmaps"} },
			findings: "error:wrong-domain", verdicts: bothRefused, says: "  *.etcd.db.svc.corp.example\n"},
		{name: "Common Name only", spoil: func(w *world) { w.issue() }, findings: "error:no-sans", verdicts: bothRefused, says: `Common Name "etcd"`},
		{name: "the CA by mistake", spoil: func(w *world) { w.mount(certtest.CA(w.t)) }, findings: "error:no-sans", verdicts: bothRefused, says: "is a CA"},
		{name: "first member only", spoil: func(w *world) { w.issue(name0) },
			findings: "error:member-not-covered", verdicts: secondRefused, says: "  " + wildcard + "\n"},
		{name: "a wildcard too high for TLS", spoil: func(w *world) { w.issue("*.db.svc.cluster.local") },
			findings: "error:member-not-covered", verdicts: bothRefused, says: "peers cannot dial it"},
		{name: "capitals", spoil: func(w *world) { w.issue("*.ETCD.db.svc.cluster.local") },
			findings: "error:member-not-covered", verdicts: bothRefused, says: "letter for letter"},
		{name: "addresses only", spoil: func(w *world) { w.issue(addr0, addr1) }, verdicts: bothAccepted},
		{name: "a stale address", spoil: func(w *world) { w.issue(addr0, "10.244.0.99") }, findings: "error:member-not-covered", verdicts: secondRefused},
		{name: "server certificate for the first member", spoil: func(w *world) {
			w.secret.Data["server.crt"] = certtest.New(w.t, name0).CertPEM
			w.flags("--cert-file=/tls/server.crt", "--advertise-client-urls=https://$(HOSTNAME).etcd.db.svc.cluster.local:2379")
		}, findings: "warning:member-not-covered", verdicts: bothAccepted, says: "etcd-1 advertises " + name1, omits: "etcd-0 advertises"},
		{name: "expired", spoil: func(w *world) { w.reissue(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }) },
			findings: "error:cert-unusable", verdicts: bothRefused, says: "expired on"},
		{name: "not yet valid", spoil: func(w *world) { w.reissue(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }) },
			findings: "error:cert-unusable", verdicts: bothRefused, says: "not valid until"},
		{name: "for servers only", spoil: func(w *world) { w.reissue(func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] }) },
			findings: "error:cert-unusable", verdicts: bothRefused, says: "lacks the extended key usage clientAuth"},
		{name: "for clients only", spoil: func(w *world) { w.reissue(func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[1:] }) },
			findings: "error:cert-unusable", verdicts: bothRefused, says: "lacks the extended key usage serverAuth"},
		{name: "one certificate for each role", spoil: func(w *world) {
			w.reissue(func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] })
			w.secret.Data["client.crt"] = certtest.New(w.t).CertPEM
			w.flags("--peer-client-cert-file=/tls/client.crt")
		}, verdicts: bothAccepted, says: "peer:client.crt"},
		{name: "the check is switched off", spoil: func(w *world) { w.issue("*.etcd.db.svc"); w.flags("--peer-skip-client-san-verification") },
			verdicts: bothAccepted, says: "skip the check"},
	})
}

func (w *world) moveDomain() {
	move := strings.NewReplacer("cluster.local", "corp.example").Replace
	w.corefile = move(w.corefile)
	for name, addr := range map[string]string{name0: addr0, name1: addr1} {
		w.setPTR(addr, move(name))
		w.setHost(name)
		w.setHost(move(name), addr)
	}
}

func (w *world) dropReverseZones() {
	w.stock()
	w.corefile = strings.Replace(w.corefile, " in-addr.arpa ip6.arpa", "", 1)
}

// unready makes the second member one that its Service does not publish.
func (w *world) unready() {
	w.service.Spec.PublishNotReadyAddresses = false
	w.pods[1].Status.Conditions = nil
	w.setHost(name1)
	w.flags(fullURL)
}

func TestDNSFindings(t *testing.T) {
	testDiagnoses(t, []diagnosisCase{
		{name: "stock", spoil: (*world).stock, findings: "warning:podptr-missing", verdicts: bothAccepted, says: "kubectl podptr install"},
		{name: "one stock replica", spoil: func(w *world) { w.podptr[1] = false },
			findings: "warning:podptr-missing", verdicts: bothAccepted, says: "coredns-1 runs without", omits: "coredns-0 runs without"},
		{name: "no reverse zones", spoil: func(w *world) { w.dropReverseZones(); w.setPTR(addr0); w.setPTR(addr1) },
			findings: "error:no-ptr warning:podptr-missing", verdicts: bothRefused, says: "\n  kubernetes cluster.local in-addr.arpa ip6.arpa {\n      fallthrough in-addr.arpa ip6.arpa\n  }\n"},
		{name: "the cloud's names", spoil: func(w *world) {
			w.dropReverseZones()
			w.setPTR(addr0, "ip-10-244-0-10.ec2.internal")
			w.setPTR(addr1, "ip-10-244-0-11.ec2.internal")
		}, findings: "error:foreign-ptr warning:podptr-missing", verdicts: bothRefused, says: "ip-10-244-0-11.ec2.internal from coredns-0, coredns-1"},
		{name: "one replica lacks a PTR", spoil: func(w *world) { w.zones[1].ptrs[addr1] = nil },
			findings: "error:no-ptr", verdicts: secondRefused, says: "NXDOMAIN from coredns-1\n"},
		{name: "no PTR, but exact names", spoil: func(w *world) { w.issue(name0, name1); w.setPTR(addr1) }, findings: "warning:no-ptr", verdicts: bothAccepted},
		{name: "hostAliases", spoil: func(w *world) {
			w.pods[0].Spec.HostAliases = []corev1.HostAlias{{IP: addr1, Hostnames: []string{"db"}}}
		}, findings: "error:foreign-ptr", verdicts: secondRefused, says: "hostAliases"},
		{name: "a second Service under podptr", spoil: func(w *world) { w.setPTR(addr0, name0, "10-244-0-10.client.db.svc.cluster.local", name0) }, verdicts: bothAccepted},
		{name: "a second Service under stock", spoil: func(w *world) { w.stock(); w.setPTR(addr0, "10-244-0-10.client.db.svc.cluster.local", name0) },
			findings: "warning:multiple-ptrs warning:podptr-missing", verdicts: bothAccepted},
		{name: "not ready under stock", spoil: func(w *world) { w.stock(); w.unready(); w.setPTR(addr1) },
			findings: "error:no-ptr error:no-address warning:podptr-missing", verdicts: secondRefused,
			says: `kubectl -n db patch service etcd -p '{"spec":{"publishNotReadyAddresses":true}}'`},
		{name: "not ready under podptr", spoil: (*world).unready, findings: "error:no-address", verdicts: secondRefused, says: "  addresses all\n"},
		{name: "unpublished, but ready for now", spoil: func(w *world) {
			w.service.Spec.PublishNotReadyAddresses = false
			w.editPods(func(pod *corev1.Pod) { pod.Spec.Containers[0].StartupProbe = &corev1.Probe{} })
		}, findings: "warning:no-address", verdicts: bothAccepted},
		{name: "unpublished, with addresses all", spoil: func(w *world) {
			w.service.Spec.PublishNotReadyAddresses = false
			w.corefile = strings.Replace(w.corefile, "podptr", "podptr {\n addresses all\n }", 1)
		}, verdicts: bothAccepted},
		{name: "an advertised name that does not exist", spoil: func(w *world) {
			w.issue(wildcard, "etcd.example.org")
			w.flags("--initial-advertise-peer-urls=https://etcd.example.org:2380")
		}, findings: "error:no-address", verdicts: bothRefused, says: "etcd.example.org does not lead to"},
		{name: "dual stack", spoil: func(w *world) {
			w.pods[1] = fixture.WithAddrs(w.pods[1], addr1, "fd00::11")
			w.setHost(name1, addr1, "fd00::11")
		},
			findings: "error:no-ptr", verdicts: "accepted refused refused", says: "etcd-1 (fd00::11)"},
		{name: "dual-stack pods behind an IPv4 Service", spoil: func(w *world) {
			w.pods[1] = fixture.WithAddrs(w.pods[1], addr1, "fd00::11")
			w.service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
		}, verdicts: bothAccepted},
		{name: "no certificate", spoil: func(w *world) { w.forbid = []string{"secrets"} }, verdicts: "dns-ok dns-ok", says: "is not judged: cannot read Secret db/peer: secrets is forbidden"},
		{name: "no certificate and no PTR", spoil: func(w *world) { w.forbid = []string{"secrets"}; w.setPTR(addr1) }, findings: "warning:no-ptr", verdicts: "dns-ok dns-bad"},
	})
}

func TestMembershipFindings(t *testing.T) {
	notMember := func(name string, spoil func(*world), says string) diagnosisCase {
		return diagnosisCase{name: name, findings: "error:not-a-member", verdicts: secondRefused, says: says, spoil: func(w *world) {
			spoil(w)
			w.setPTR(addr1)
		}}
	}
	testDiagnoses(t, []diagnosisCase{
		notMember("hostname", func(w *world) { w.pods[1].Spec.Hostname = "" }, "no spec.hostname"),
		notMember("subdomain", func(w *world) { w.pods[1].Spec.Subdomain = "" }, "serviceName: etcd"),
		notMember("other subdomain", func(w *world) { w.pods[1].Spec.Subdomain = "peers" }, "kubectl podptr check peers -n db"),
		notMember("selector", func(w *world) { w.pods[1].Labels = nil }, "kubectl -n db label --overwrite pod etcd-1 app=etcd"),
		{name: "once for all members", spoil: func(w *world) {
			w.editPods(func(pod *corev1.Pod) { pod.Labels = nil })
			w.setPTR(addr0)
		}, findings: "error:not-a-member", verdicts: "refused accepted", says: "pod etcd-0 app=etcd\n  kubectl -n db label --overwrite pod etcd-1"},
		notMember("host network", func(w *world) { w.pods[1].Spec.HostNetwork = true }, "host network"),
		{name: "cluster IP, which stock serves too", spoil: func(w *world) { w.service.Spec.ClusterIP = "10.96.0.7" },
			findings: "warning:not-a-member", verdicts: bothAccepted, says: "clusterIP: None"},
		{name: "a subdomain that no Service has", spoil: func(w *world) { w.service.Name, w.args = "client", []string{"client"}; w.issue("*.etcd.db.svc") },
			findings: "error:short-wildcard error:not-a-member", verdicts: bothRefused, says: "  " + wildcard + "\n", omits: "db/client"},
		{name: "the client Service by mistake", spoil: func(w *world) {
			w.others = append(w.others, fixture.With(fixture.Service("db", "client", "10.96.0.7"), func(s *corev1.Service) { s.Spec.Selector = w.service.Spec.Selector }))
			w.args = []string{"client"}
		}, verdicts: bothAccepted, says: "the members of Service etcd, which was checked in its place"},
		{name: "no selector", spoil: func(w *world) { w.service.Spec.Selector = nil; w.setPTR(addr0); w.setPTR(addr1) },
			findings: "error:not-a-member", verdicts: bothRefused, says: "has no selector"},
		{name: "no address yet", spoil: func(w *world) { w.pods[1].Status = corev1.PodStatus{Phase: corev1.PodPending} }, verdicts: "accepted pending", unchecked: true},
		{name: "finished", spoil: func(w *world) { w.pods[1].Status.Phase = corev1.PodFailed }, verdicts: "accepted", says: "etcd-1 has finished"},
		{name: "a job with the same labels", spoil: func(w *world) {
			w.others = append(w.others, fixture.With(fixture.Pod("db", "backup", "10.244.0.50"), func(p *corev1.Pod) {
				p.Labels, p.Spec.Containers = w.pods[0].Labels, []corev1.Container{{Name: "etcd"}}
			}))
		}, verdicts: bothAccepted, says: "backup does not seem to run etcd"},
	})
}
