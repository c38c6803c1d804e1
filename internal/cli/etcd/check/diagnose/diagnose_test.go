package diagnose

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
	"github.com/podptr/podptr/internal/membership"
)

func TestRules(t *testing.T) {
	onHostNetwork := func(m *member) {
		m.Pod.Spec.HostNetwork, m.WhyNotMember = true, membership.HostNetwork
		dialByAddress(m)
	}
	unresolved := func(m *member) {
		m.Dialled, m.Lookups[0].DialledResolves = lines{m.Hostname() + ".etcd.db.svc.other.test"}, false
		m.Security = etcdpod.PlainHTTP
		hideCertificate(m)
	}
	crash := func(m *member, words string) {
		setState(m, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2}})
		m.Log.Exit.Reason = words
	}
	for name, tt := range map[string]struct {
		spoil       func(facts)
		want        string // the findings, as "severity:code"
		says, omits string
	}{
		"sound": {spoil: func(facts) {}, says: "etcd works"},

		// One fault, under each proof and state.
		"proved, although etcd works": {spoil: func(f facts) { f.each(dropPTR) }, want: "error:no-ptr"},
		"a script may skip the check": {spoil: func(f facts) { f.start("/start.sh"); f.each(dropPTR) }, want: "warning:no-ptr"},
		"the pods ask another server": {spoil: func(f facts) { f.StandIn = true; f.each(dropPTR) }, want: "warning:no-ptr"},
		"a script's etcd that fails":  {spoil: func(f facts) { f.start("/start.sh"); f.each(dropPTR); f.logs("EOF") }, want: "error:no-ptr"},
		"with a given certificate":    {spoil: func(f facts) { f.start("/start.sh"); f.each(dropPTR); f.Given.Cert = f.Members[0].Dialling }, want: "error:no-ptr"},
		"an unread certificate":       {spoil: func(f facts) { f.each(hideCertificate); f.each(dropPTR); f.logs("EOF") }, want: "error:unexplained warning:no-ptr"},
		"unread settings": {spoil: func(f facts) {
			f.each(func(m *member) { hideCertificate(m); dropPTR(m); m.Security = etcdpod.UnknownSecurity })
		}},

		"a control plane, unread": {spoil: func(f facts) { f.each(hideCertificate); f.each(onHostNetwork); f.each(dropPTR) }},
		"a control plane, read": {spoil: func(f facts) {
			f.issue("10.244.0.10", "10.244.0.11")
			f.each(func(m *member) { onHostNetwork(m); m.Lookups[0].PTRs = nil })
		}},
		"the host network, with a wildcard": {spoil: func(f facts) { f.each(onHostNetwork); f.each(dropPTR) },
			want: "error:not-a-member warning:member-not-covered", says: "IP SANs", omits: "hostNetwork: false"},
		"a Deployment of one": {spoil: func(f facts) {
			f.Members = f.Members[:1]
			f.each(func(m *member) { m.WhyNotMember, m.Dialled = membership.NoHostname, nil; dropPTR(m) })
		}},
		"a Service with an address": {spoil: func(f facts) { f.each(func(m *member) { m.WhyNotMember = membership.NotHeadless }) },
			want: "warning:not-a-member", says: "clients may depend on its address"},
		"dialled by the pods' addresses": {spoil: func(f facts) { f.each(dialByAddress); f.logs("x509: it doesn't contain any IP SANs") },
			want: "error:member-not-covered", says: "--initial-advertise-peer-urls=https://HOSTNAME.etcd.db.svc.cluster.local:2380", omits: "Reissue"},

		"URLs that a formed cluster ignores": {spoil: func(f facts) { f.each(unresolved) }, want: "warning:no-address"},
		"URLs that a script waits for":       {spoil: func(f facts) { f.start("/start.sh"); f.each(unresolved); f.each(silence) }, want: "error:no-address"},

		"a crash": {spoil: func(f facts) {
			crash(f.Members[1], "tocommit(14) is out of range")
			f.logs("lookup etcd-1.etcd: no such host")
		},
			want: "error:unexplained", says: "kubectl -n db logs etcd-1 -c etcd", omits: "logs etcd-0"},
		"a crash beside a fault": {spoil: func(f facts) { crash(f.Members[1], "tocommit(14) is out of range"); f.each(dropPTR) }, want: "error:unexplained warning:no-ptr", says: "tocommit(14)"},
		"an init container that waits": {want: "error:unexplained", says: "logs etcd-1 -c restore", spoil: func(f facts) {
			m := f.Members[1]
			silence(m)
			m.Pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "restore", State: m.Status().State}}
		}},
		"an old log, while etcd works": {want: "warning:untrusted warning:unexplained", spoil: func(f facts) {
			f.each(hideCertificate)
			f.Failures = []evidence.Failure{{Text: "unknown authority", When: evidence.Unconfirmed}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := working(t)
			tt.spoil(f)
			r := Diagnose(f.Facts)
			var got lines
			for _, finding := range r.Findings {
				got = append(got, fmt.Sprintf("%s:%s", finding.Severity, finding.Code))
			}
			text := fmt.Sprint(r.Down, r.Findings, r.Notes)
			if strings.Join(got, " ") != tt.want || !strings.Contains(text, tt.says) || tt.omits != "" && strings.Contains(text, tt.omits) {
				t.Errorf("got %q, want %q that says %q and not %q:\n%s", got, tt.want, tt.says, tt.omits, text)
			}
		})
	}
}
