package podptr

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/kubeplugin"
	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/kubernetes"
	"github.com/coredns/coredns/plugin/pkg/dnstest"
	"github.com/coredns/coredns/plugin/test"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// rig is the plugin between a real index of a stand-in server, and a next plugin that denies everything.
// It consults a real kubernetes plugin, which is not in its chain.
type rig struct {
	*podPTR
	tb  testing.TB
	api *fakeapi.Server
}

// The summaries of the next plugin's reply: untouched, and with each of podptr's edits.
const (
	passed  = "NXDOMAIN ra | 30 SOA"
	noData  = "NOERROR ra | 30 SOA"
	noCache = "NXDOMAIN ra |"
	// After these two, Go's resolver asks again.
	truncated = "NXDOMAIN tc ra |"
	refused   = "REFUSED tc |"
)

func startRig(tb testing.TB, stanza string, api *fakeapi.Server) *rig {
	tb.Helper()
	opts, err := parse(caddy.NewTestController("dns", stanza))
	if err != nil {
		tb.Fatal(err)
	}
	config, stopAPI := api.InMemory()
	c, err := startIndex(config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { c.stop(); stopAPI() })
	r := &rig{podPTR: &podPTR{options: opts}, tb: tb, api: api}
	r.attach(c, startKubernetes(tb, *config, "kubernetes cluster.local in-addr.arpa ip6.arpa"))
	r.nextReplies(dns.RcodeNameError)
	return r
}

// inMemory hands the kubernetes plugin a connection that no kubeconfig can express.
type inMemory struct {
	*clientcmd.DirectClientConfig
	config *rest.Config
}

func (m inMemory) ClientConfig() (*rest.Config, error) { return m.config, nil }

func startKubernetes(tb testing.TB, config rest.Config, stanza string) kubeplugin.Plugin {
	tb.Helper()
	c := caddy.NewTestController("dns", stanza)
	c.Next()
	k, err := kubernetes.ParseStanza(c)
	if err != nil {
		tb.Fatal(err)
	}
	config.UserAgent = "CoreDNS"
	k.ClientConfig = inMemory{config: &config}
	start, stop, err := k.InitKubeCache(context.Background())
	if err == nil {
		err = start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = stop() }) // it fails only when called twice
	return kubeplugin.Of(k)
}

// newRig returns a synced rig. It needs a synctest bubble.
func newRig(t *testing.T, stanza string, objects ...fakeapi.Object) *rig {
	r := startRig(t, stanza, fakeapi.New(objects...))
	synctest.Wait()
	return r
}

// inBubble runs a subtest on a fake clock.
func inBubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// nextReplies shares its records between replies, as a cache may.
func (r *rig) nextReplies(rcode int, answer ...dns.RR) {
	soa := []dns.RR{test.SOA("arpa. 30 IN SOA ns.example.org. admin.example.org. 1 1 1 1 30")}
	r.next = plugin.HandlerFunc(func(_ context.Context, w dns.ResponseWriter, req *dns.Msg) (int, error) {
		m := new(dns.Msg).SetRcode(req, rcode)
		m.RecursionAvailable, m.Answer, m.Ns = true, answer, soa
		return dns.RcodeSuccess, w.WriteMsg(m)
	})
}

func (r *rig) apply(objects ...fakeapi.Object) {
	r.api.Apply(objects...)
	synctest.Wait()
}

// reportAfter has a starting member report its address later.
func (r *rig) reportAfter(d time.Duration, member *corev1.Pod, addr string) {
	time.AfterFunc(d, func() { r.api.Apply(fixture.WithAddrs(member, addr)) })
}

func (r *rig) nextNames(name string) {
	r.nextReplies(dns.RcodeSuccess, test.PTR(reverseOf(unassigned)+" 300 IN PTR "+name))
}

func reverseOf(addr string) string {
	name, _ := dns.ReverseAddr(addr)
	return name
}

// query takes an address for its reverse name.
func query(name string, qtype uint16) *dns.Msg {
	if _, err := netip.ParseAddr(name); err == nil {
		name = reverseOf(name)
	}
	return new(dns.Msg).SetQuestion(name, qtype)
}

// goQuery is a PTR query as Go's resolver sends it, with EDNS.
func goQuery(addr string) *dns.Msg { return query(addr, dns.TypePTR).SetEdns0(1232, false) }

// summary is a reply's code, flags, answers and authority on one line, in order.
func summary(m *dns.Msg) string {
	if m == nil {
		return "no reply"
	}
	parts := []string{dns.RcodeToString[m.Rcode]}
	if m.Truncated {
		parts = append(parts, "tc")
	}
	if m.Authoritative {
		parts = append(parts, "aa")
	}
	if m.RecursionAvailable {
		parts = append(parts, "ra")
	}
	for _, rr := range m.Answer {
		parts = append(parts, fmt.Sprint(rr.Header().Ttl), dns.TypeToString[rr.Header().Rrtype], dns.Field(rr, 1))
	}
	parts = append(parts, "|")
	for _, rr := range m.Ns {
		parts = append(parts, fmt.Sprint(rr.Header().Ttl), dns.TypeToString[rr.Header().Rrtype])
	}
	return strings.Join(parts, " ")
}

// ptrTo is the summary of podptr's answer for a member, with the default TTL and domain.
func ptrTo(members ...string) string { return pointers(5, members...) }

// pointers is the summary of an authoritative answer. A name without a final dot is in svc.cluster.local.
func pointers(ttl int, names ...string) string {
	summary := "NOERROR aa"
	for _, name := range names {
		if !dns.IsFqdn(name) {
			name += ".svc.cluster.local."
		}
		summary += fmt.Sprint(" ", ttl, " PTR ", name)
	}
	return summary + " |"
}

type udpClient struct {
	test.ResponseWriter
	addr string
}

func (c *udpClient) RemoteAddr() net.Addr { return &net.UDPAddr{IP: net.ParseIP(c.addr), Port: 40212} }

func (r *rig) exchange(ctx context.Context, w dns.ResponseWriter, req *dns.Msg) *dns.Msg {
	rec := dnstest.NewRecorder(w)
	if code, err := r.ServeDNS(ctx, rec, req); err != nil || code != dns.RcodeSuccess {
		r.tb.Errorf("ServeDNS returned %d, %v", code, err)
	}
	return rec.Msg
}

func (r *rig) want(name string, qtype uint16, want string) {
	r.tb.Helper()
	if got := summary(r.exchange(r.tb.Context(), &test.ResponseWriter{}, query(name, qtype))); got != want {
		r.tb.Errorf("%s %s: got %q, want %q", dns.TypeToString[qtype], name, got, want)
	}
}

// result is a reply, and how long it took on the fake clock.
type result struct {
	reply string
	after time.Duration
}

// send starts a PTR query of Go's, and returns once it is answered or waiting.
func (r *rig) send(ctx context.Context, from, addr string) <-chan result {
	return r.sendQuery(ctx, from, goQuery(addr))
}

func (r *rig) sendQuery(ctx context.Context, from string, req *dns.Msg) <-chan result {
	done := make(chan result, 1)
	go func() {
		start := time.Now()
		m := r.exchange(ctx, &udpClient{addr: from}, req)
		done <- result{summary(m), time.Since(start)}
	}()
	synctest.Wait()
	return done
}

func (r *rig) wantWait(from, addr string, want result) {
	r.tb.Helper()
	if got := <-r.send(r.tb.Context(), from, addr); got != want {
		r.tb.Errorf("PTR %s from %s: got %v, want %v", addr, from, got, want)
	}
}
