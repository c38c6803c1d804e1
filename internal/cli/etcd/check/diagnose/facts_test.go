package diagnose

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/certtest"
	"github.com/podptr/podptr/internal/testing/fixture"
)

const wildcard = "*.etcd.db.svc.cluster.local"

// facts are those of two members that work under a sound DNS, for a test to spoil.
type facts struct {
	*evidence.Facts
	t *testing.T
}

func working(t *testing.T) facts {
	t.Helper()
	f := facts{&evidence.Facts{
		Now: time.Now(), Service: fixture.Headless("db", "etcd"), Domain: "cluster.local",
	}, t}
	f.Nameservers, f.Route = []*evidence.Nameserver{&f.Nameserver}, remedy.UnknownRoute(kube.CommandLine{})
	f.Servers = []*evidence.Resolver{{Name: "dns", Of: &f.Nameserver, Podptr: true}}
	for i, addr := range []string{"10.244.0.10", "10.244.0.11"} {
		m := &member{Pod: fixture.Member("db", "etcd", fmt.Sprint("etcd-", i), addr), Addrs: []netip.Addr{netip.MustParseAddr(addr)}, Security: etcdpod.MutualTLS}
		m.Log.FromEtcd, m.Dialled, m.Advertised = true, lines{f.Name(m)}, lines{f.Name(m)}
		m.Lookups = []lookup{{Servers: f.Servers, Addr: m.Addrs[0], PTRs: lines{f.Name(m)}, Named: true, DialledResolves: true, AdvertisedResolves: true, SAN: wildcard}}
		f.Members = append(f.Members, m)
	}
	f.Askers = f.Members
	f.issue(wildcard)
	f.start("etcd", "--peer-cert-file=/tls.crt")
	f.each(func(m *member) { f.runFor(m, time.Hour) })
	return f
}

func (f facts) each(change func(*member)) {
	for _, m := range f.Members {
		change(m)
	}
}

func (f facts) start(command ...string) {
	f.each(func(m *member) {
		m.Pod.Spec.Containers = []corev1.Container{{Name: "etcd", Command: command}}
		m.Etcd = etcdpod.Find(f.t.Context(), nil, m.Pod)
	})
}

func (f facts) issue(sans ...string) {
	cert := &evidence.Certificate{Certificate: certtest.New(f.t, sans...).Certificate, Origin: "the certificate"}
	f.each(func(m *member) { m.Accepting, m.Dialling = cert, cert })
}

func (f facts) runFor(m *member, age time.Duration) {
	setState(m, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(f.Now.Add(-age))}})
}

func (f facts) logs(failure string) {
	f.Failures = append(f.Failures, evidence.Failure{Text: failure, When: evidence.Ongoing})
}

func setState(m *member, state corev1.ContainerState) {
	m.Pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "etcd", State: state}}
}

// silence takes every sign of etcd from m.
func silence(m *member) { m.Log.FromEtcd, m.PortErr = false, errors.New("connection refused") }

func addProbe(m *member) { m.Etcd.Container.ReadinessProbe = new(corev1.Probe) }

func hideCertificate(m *member) { m.Accepting, m.Dialling = nil, nil }

// dropPTR has DNS know no name for m, so that a wildcard does not match.
func dropPTR(m *member) { m.Lookups[0].PTRs, m.Lookups[0].Refused = nil, m.Dialling != nil }

func dialByAddress(m *member) { m.Dialled = lines{m.Addrs[0].String()} }
