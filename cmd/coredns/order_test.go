package main

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// The commands work out from a Corefile which plugin answers a pod's PTR query. Here each plugin
// would give another name, so the real server shows whether they are right.
func TestTheCommandsKnowWhichPluginAnswers(t *testing.T) {
	const (
		addr       = "10.244.0.10"
		podptr     = "podptr\n"
		kubernetes = "kubernetes cluster.local in-addr.arpa {\nkubeconfig KUBECONFIG\nfallthrough\n}\n"
		forward    = "forward . UPSTREAM\n"
		hosts      = "hosts /dev/null {\n" + addr + " hosts.example\nfallthrough\n}\n"
		template   = "template IN PTR in-addr.arpa {\nanswer \"{{ .Name }} 5 IN PTR template.example.\"\n}\n"
	)
	// The member is unready, so only podptr has its own name. kubernetes has the one that another Service gives it.
	member, clients := fixture.Member("db", "etcd", "etcd-0", addr), fixture.Headless("db", "clients")
	objects := []fakeapi.Object{fixture.Namespace("db"), fixture.With(fixture.Headless("db", "etcd"), fixture.ForEtcd), member, clients, fixture.Slice(clients, member)}
	pluginOf := func(reply *dns.Msg) string {
		if len(reply.Answer) == 0 {
			return map[int]string{dns.RcodeNameError: "template"}[reply.Rcode] // nothing else denies here
		}
		switch name := dns.Field(reply.Answer[0], 1); {
		case strings.HasSuffix(name, ".etcd.db.svc.cluster.local."):
			return "podptr"
		case strings.HasSuffix(name, ".clients.db.svc.cluster.local."):
			return "kubernetes"
		default:
			return strings.TrimSuffix(name, ".example.")
		}
	}
	for name, tc := range map[string]struct{ body, after, want string }{
		"kubeadm's":                       {body: forward + kubernetes, want: "kubernetes"},
		"podptr":                          {body: forward + kubernetes + podptr, want: "podptr"},
		"podptr for other addresses":      {body: "podptr 10.1.0.0/16\n" + kubernetes, want: "kubernetes"},
		"no reverse zone":                 {body: strings.Replace(kubernetes, " in-addr.arpa", "", 1) + forward, want: "forward"},
		"hosts":                           {body: kubernetes + hosts, want: "hosts"},
		"hosts beside podptr":             {body: podptr + kubernetes + hosts, want: "hosts"},
		"hosts without the pod":           {body: podptr + kubernetes + strings.Replace(hosts, addr, "192.0.2.1", 1), want: "podptr"},
		"a template beside podptr":        {body: podptr + kubernetes + template, want: "template"},
		"a template that denies":          {body: podptr + kubernetes + "template ANY PTR {\nrcode NXDOMAIN\n}\n", want: "template"},
		"a template before hosts":         {body: podptr + kubernetes + hosts + template, want: "template"},
		"a template of another type":      {body: podptr + kubernetes + "template ANY AAAA\n", want: "podptr"},
		"a template that falls through":   {body: podptr + kubernetes + "template ANY PTR {\nmatch other\nfallthrough\n}\n", want: "podptr"},
		"a block of the pods' own":        {body: podptr + kubernetes, after: "10.244.0.0/16:PORT {\nbind 127.0.0.1\n" + forward + "}\n", want: "forward"},
		"a block of other addresses' own": {body: podptr + kubernetes, after: "10.1.0.0/16:PORT {\nbind 127.0.0.1\n" + forward + "}\n", want: "podptr"},
	} {
		t.Run(name, func(t *testing.T) {
			server, ready := freeAddress(t), freeAddress(t)
			port := netip.MustParseAddrPort(server).Port()
			text := strings.NewReplacer(
				"PORT", fmt.Sprint(port), "KUBECONFIG", kubeconfigOf(t, fakeapi.New(objects...)),
				"UPSTREAM", serveDNS(t, func(query *dns.Msg) *dns.Msg { return replyWith(query, "PTR forward.example.") }),
			).Replace(".:PORT {\nbind 127.0.0.1\nready " + ready + "\n" + tc.body + "}\n" + tc.after)
			start(t, text)
			awaitReady(t, ready)
			reverse, _ := dns.ReverseAddr(addr)
			reply, err := ask(server, reverse, dns.TypePTR)
			if err != nil {
				t.Fatal(err)
			}
			read, err := corefile.Expand(text, int(port), nil)
			if err != nil {
				t.Fatal(err)
			}
			if answered, expected := pluginOf(reply), read.ReverseMatch(netip.MustParseAddr(addr)).Plugin; answered != tc.want || expected != tc.want {
				t.Errorf("want %s; the commands expect %s, and the server answers:\n%v", tc.want, expected, reply)
			}
		})
	}
}
