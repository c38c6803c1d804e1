package podptr

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	_ "github.com/coredns/coredns/plugin/bind"
	"github.com/coredns/coredns/plugin/cache"
	"github.com/coredns/coredns/plugin/kubernetes"
	clog "github.com/coredns/coredns/plugin/pkg/log"
	_ "github.com/coredns/coredns/plugin/whoami"

	"github.com/go-logr/logr"
	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

func TestMain(m *testing.M) {
	clog.Discard()
	klog.SetLogger(logr.Discard())
	fakeapi.DropErrorHandlers()
	caddy.Quiet, dnsserver.Quiet = true, true
	dnsserver.Directives = slices.Insert(dnsserver.Directives, slices.Index(dnsserver.Directives, "cache"), pluginName, "count")
	dnsserver.Directives = slices.Insert(dnsserver.Directives, slices.Index(dnsserver.Directives, "kubernetes"), "racefree_kubernetes")
	plugin.Register("racefree_kubernetes", setupKubernetes)
	plugin.Register("count", setupCount)
	os.Unsetenv("KUBERNETES_SERVICE_HOST") // no test may find a real cluster
	m.Run()
}

// passedOn counts the queries that have reached the plugin behind podptr.
var passedOn atomic.Int64

func setupCount(c *caddy.Controller) error {
	dnsserver.GetConfig(c).AddPlugin(func(next plugin.Handler) plugin.Handler {
		return plugin.HandlerFunc(func(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
			passedOn.Add(1)
			return next.ServeDNS(ctx, w, r)
		})
	})
	return nil
}

// setupKubernetes sets up the real kubernetes plugin, but leaves out its call of klog.SetLogger,
// which on every reload races with any running informer, its own included.
func setupKubernetes(c *caddy.Controller) error {
	c.Next()
	k, err := kubernetes.ParseStanza(c)
	if err != nil {
		return err
	}
	start, stop, err := k.InitKubeCache(context.Background())
	if err != nil {
		return err
	}
	c.OnStartup(start)
	c.OnShutdown(stop)
	dnsserver.GetConfig(c).AddPlugin(func(next plugin.Handler) plugin.Handler {
		k.Next = next
		return k
	})
	return nil
}

// server is a whole CoreDNS on loopback, beside a stand-in API server.
type server struct {
	t        *testing.T
	api      *fakeapi.Server
	apiURL   string
	instance *caddy.Instance
}

func newServer(t *testing.T, objects ...fakeapi.Object) *server {
	s := &server{t: t, api: fakeapi.New(objects...)}
	api := httptest.NewServer(s.api)
	s.apiURL = api.URL
	t.Cleanup(func() {
		if s.instance != nil {
			s.instance.ShutdownCallbacks()
			_ = s.instance.Stop()
		}
		s.api.SetFaults(fakeapi.Faults{Down: true})
		api.Close()
	})
	return s
}

// load starts or reloads the server. BIND and API in corefile stand for those lines.
func (s *server) load(corefile string) (err error) {
	corefile = strings.NewReplacer("BIND", "bind 127.0.0.1", "API", "endpoint "+s.apiURL, " kubernetes ", " racefree_kubernetes ").Replace(corefile)
	input := caddy.CaddyfileInput{Contents: []byte(corefile), Filepath: "Corefile", ServerTypeName: "dns"}
	if s.instance == nil {
		s.instance, err = caddy.Start(input)
	} else {
		s.instance, err = s.instance.Restart(input)
	}
	return err
}

func (s *server) mustLoad(corefile string) {
	s.t.Helper()
	if err := s.load(corefile); err != nil {
		s.t.Fatal(err)
	}
}

// serve loads corefile and waits for podptr to sync.
func (s *server) serve(corefile string) {
	s.t.Helper()
	s.mustLoad(corefile)
	eventually(s.t, "sync", func() bool {
		return !slices.ContainsFunc(running.plugins(), func(p *podPTR) bool { return !p.shared.index.Synced() })
	})
}

// block is a server block with the real cache and kubernetes plugins.
func block(podptr, kubernetesOption string) string {
	return fmt.Sprintf(".:0 {\n BIND\n %s\n count\n cache 30\n kubernetes cluster.local in-addr.arpa ip6.arpa {\n API\n ttl 30\n %s\n }\n}\n", podptr, kubernetesOption)
}

func (s *server) addr(network string) net.Addr {
	if network == "tcp" {
		return s.instance.Servers()[0].Addr()
	}
	return s.instance.Servers()[0].LocalAddr()
}

func exchange(server net.Addr, name string, qtype uint16) string {
	m, _, err := (&dns.Client{Net: server.Network(), Timeout: time.Minute}).Exchange(query(name, qtype), server.String())
	if err != nil {
		return err.Error()
	}
	return summary(m)
}

func (s *server) ask(name string, qtype uint16) string { return exchange(s.addr("udp"), name, qtype) }

func (s *server) want(name string, qtype uint16, want string) {
	s.t.Helper()
	if got := s.ask(name, qtype); got != want {
		s.t.Errorf("%s %s: got %q, want %q", dns.TypeToString[qtype], name, got, want)
	}
}

// hold sends a PTR query and returns once it is waiting.
func (s *server) hold(network, addr string) <-chan string {
	s.t.Helper()
	p, server, reply := running.plugins()[0], s.addr(network), make(chan string, 1)
	eventually(s.t, "a starting member", func() bool { _, starting := p.view.Count(); return starting > 0 })
	before := passedOn.Load()
	go func() { reply <- exchange(server, addr, dns.TypePTR) }()
	eventually(s.t, "a waiting query", func() bool { return passedOn.Load() > before }) // the chain is asked when a hold begins
	return reply
}

func eventually(tb testing.TB, what string, ok func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("still waiting for %s", what)
		}
	}
}

// etcdObjects has one member, and a pod with the address that tests ask from, which puts them in its namespace.
func etcdObjects() []fakeapi.Object {
	return []fakeapi.Object{
		fixture.Namespace("db"), fixture.Headless("db", "etcd"),
		fixture.Member("db", "etcd", "etcd-0", peer), fixture.Pod("db", "tests", "127.0.0.1"),
	}
}

const kubernetesDenial = "NXDOMAIN aa | 30 SOA"

func TestCachedMissDoesNotHideAMember(t *testing.T) {
	for _, network := range []string{"udp", "tcp"} {
		t.Run(network, func(t *testing.T) {
			s := newServer(t, etcdObjects()...)
			s.serve(block("podptr", ""))
			s.want(unassigned, dns.TypePTR, kubernetesDenial)

			joiner := fixture.Member("db", "etcd", "etcd-1")
			s.api.Apply(joiner)
			reply := s.hold(network, unassigned)
			s.api.Apply(fixture.WithAddrs(joiner, unassigned))
			if got := <-reply; got != ptrTo("etcd-1.etcd.db") {
				t.Errorf("got %q", got)
			}
			s.want("etcd-1.etcd.db.svc.cluster.local.", dns.TypeA, "NOERROR aa 5 A "+unassigned+" |")
			s.want("etcd-1.etcd.db.svc.cluster.local.", dns.TypeAAAA, "NOERROR aa | 30 SOA")
		})
	}
}

func TestHiddenServicesHaveNoMembers(t *testing.T) {
	for _, filter := range []string{"namespaces web", "labels dns=yes", "namespace_labels dns=yes"} {
		t.Run(filter, func(t *testing.T) {
			labels := map[string]string{"dns": "yes"}
			s := newServer(t, append(etcdObjects(),
				fixture.With(fixture.Namespace("web"), func(n *corev1.Namespace) { n.Labels = labels }),
				fixture.With(fixture.Headless("web", "shown"), func(s *corev1.Service) { s.Labels = labels }),
				fixture.Member("web", "shown", "shown-0", "10.244.0.9"))...)
			s.serve(block("podptr", filter))
			s.want("10.244.0.9", dns.TypePTR, ptrTo("shown-0.shown.web"))
			s.want(peer, dns.TypePTR, kubernetesDenial)
			s.want(etcd0, dns.TypeA, kubernetesDenial)
		})
	}
}

// Without a label filter, answers must not depend on the kubernetes plugin's caches, which can lag.
func TestUnsyncedKubernetesPluginHidesNothing(t *testing.T) {
	s := newServer(t, etcdObjects()...)
	s.api.SetFaults(fakeapi.Faults{Forbid: "namespaces"})
	s.serve(block("podptr", "startup_timeout 1ms"))
	s.want(peer, dns.TypePTR, ptrTo("etcd-0.etcd.db"))
}

func TestDomainAndConnection(t *testing.T) {
	for name, tc := range map[string]struct{ plugins, domain string }{
		"from kubernetes":            {"podptr\n kubernetes in-addr.arpa Example.ORG other.test {\n API\n }", "example.org."},
		"from kubernetes kubeconfig": {"podptr\n kubernetes example.org {\n kubeconfig FILE\n }", "example.org."},
		"from the stanza":            {"podptr example.net\n kubernetes example.org example.net {\n API\n }", "example.net."},
		"a slip for namespaces":      {"podptr db\n kubernetes example.org {\n API\n }", "example.org."},
		"alone in the stanza":        {"podptr example.net {\n kubeconfig FILE\n }", "example.net."},
		"without kubernetes":         {"podptr {\n kubeconfig FILE\n }", "cluster.local."},
		"root zone":                  {"podptr\n kubernetes {\n API\n }", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, etcdObjects()...)
			s.serve(".:0 {\r\n BIND\r\n" + strings.ReplaceAll(tc.plugins, "FILE", writeKubeconfig(t, s.apiURL)) + "\r\n}\r\n")
			s.want(peer, dns.TypePTR, "NOERROR aa 5 PTR etcd-0.etcd.db.svc."+tc.domain+" |")
		})
	}
}

func TestBlockWithSeveralKeys(t *testing.T) {
	s := newServer(t, etcdObjects()...)
	s.serve("example.org:0 10.244.0.0/15:0 {\n BIND\n podptr\n cache\n kubernetes {\n API\n }\n}")
	s.want(peer, dns.TypePTR, "NOERROR aa 5 PTR etcd-0.etcd.db.svc.example.org. |")
	s.wantWatches(2, 2)
}

func TestNoConnectionStopsStartUp(t *testing.T) {
	if err := newServer(t).load(".:0 {\n BIND\n podptr\n}"); err == nil || !strings.Contains(err.Error(), "set kubeconfig") {
		t.Errorf("got %v", err)
	}
}

func TestPositionWarning(t *testing.T) {
	for want, ahead := range map[string][]plugin.Handler{
		"":                            {silent},
		"behind cache, ":              {cache.New()},
		"behind cache and kubernetes": {cache.New(), &kubernetes.Kubernetes{}},
	} {
		if got := positionWarning(ahead); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestHostsCountInAWholeServer(t *testing.T) {
	s := newServer(t, etcdObjects()...)
	s.serve(block("podptr\n hosts {\n "+peer+" seed.example.org\n fallthrough\n }", ""))
	s.want(peer, dns.TypePTR, ptrTo("seed.example.org.", "etcd-0.etcd.db", "seed.example.org."))
}
