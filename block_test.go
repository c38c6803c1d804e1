package podptr

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/kubeplugin"
	"github.com/podptr/podptr/internal/testing/fakeapi"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/dnstest"
	"github.com/coredns/coredns/plugin/test"

	"github.com/miekg/dns"
)

// blockSpec is a server block, with its directives in the order of the chain.
type blockSpec struct {
	podptr     string // empty for none
	between    []string
	kubernetes string // its options
	upstream   upstream
	// standalone hides the kubernetes plugin from podptr, as if the plugin ran in the upstream server.
	standalone bool
}

// upstream is a resolver that has these names for addresses, and denies all else.
type upstream struct {
	names map[string]string
	delay time.Duration
}

func (u upstream) Name() string { return "forward" }

func (u upstream) ServeDNS(_ context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	time.Sleep(u.delay)
	m := new(dns.Msg).SetRcode(r, dns.RcodeNameError)
	m.RecursionAvailable, m.Ns = true, []dns.RR{test.SOA("arpa. 30 IN SOA ns.example.org. admin.example.org. 1 1 1 1 30")}
	for addr, name := range u.names {
		if q := r.Question[0]; q.Name == reverseOf(addr) && q.Qtype == dns.TypePTR {
			m.Rcode, m.Answer, m.Ns = dns.RcodeSuccess, []dns.RR{test.PTR(q.Name + " 30 IN PTR " + name)}, nil
		}
	}
	return dns.RcodeSuccess, w.WriteMsg(m)
}

// realBlock is CoreDNS's server with real plugins. It has no sockets, so that any address can ask, on a fake clock.
type realBlock struct {
	t      *testing.T
	server *dnsserver.Server
}

// startBlock needs a synctest bubble.
func startBlock(t *testing.T, api *fakeapi.Server, spec blockSpec) realBlock {
	t.Helper()
	connection, stopAPI := api.InMemory()
	t.Cleanup(stopAPI)
	config, p := &dnsserver.Config{Zone: "."}, &podPTR{}
	if spec.podptr != "" {
		config.AddPlugin(func(next plugin.Handler) plugin.Handler { p.next = next; return p })
	}
	for _, directive := range spec.between {
		c := caddy.NewTestController("dns", directive)
		c.ServerBlockKeys = []string{"."}
		setup, err := caddy.DirectiveAction("dns", strings.Fields(directive)[0])
		must(t, err)
		must(t, setup(c))
		config.Plugin = append(config.Plugin, dnsserver.GetConfig(c).Plugin...)
	}
	k := startKubernetes(t, *connection, "kubernetes cluster.local in-addr.arpa ip6.arpa {\n fallthrough in-addr.arpa ip6.arpa\n"+spec.kubernetes+"\n}")
	config.AddPlugin(func(plugin.Handler) plugin.Handler { k.Next = spec.upstream; return k.Kubernetes })
	server, err := dnsserver.NewServer("dns://:53", []*dnsserver.Config{config})
	must(t, err)
	if spec.podptr != "" {
		p.options, err = parse(caddy.NewTestController("dns", spec.podptr))
		must(t, err)
		shared, err := startIndex(connection)
		must(t, err)
		t.Cleanup(shared.stop)
		p.bypassed = bypassedAmong(config.Handlers())
		if spec.standalone {
			p.attach(shared, noKubernetes())
		} else {
			p.attach(shared, k)
		}
	}
	synctest.Wait()
	return realBlock{t, server}
}

// noKubernetes is what podptr finds in a block without that plugin.
func noKubernetes() kubeplugin.Plugin { return kubeplugin.In(&dnsserver.Config{}) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (b realBlock) exchange(w dns.ResponseWriter, req *dns.Msg) *dns.Msg {
	rec := dnstest.NewRecorder(w)
	b.server.ServeDNS(context.WithValue(b.t.Context(), dnsserver.Key{}, b.server), rec, req.Copy())
	return rec.Msg
}

func (b realBlock) want(name string, qtype uint16, want string) {
	b.t.Helper()
	if got := summary(b.exchange(&udpClient{addr: stranger}, query(name, qtype))); got != want {
		b.t.Errorf("%s %s: got %q, want %q", dns.TypeToString[qtype], name, got, want)
	}
}
