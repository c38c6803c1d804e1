package podptr

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podptr/podptr/internal/hold"
	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/client-go/rest"
)

// wantWatches waits until podptr has open watches, and then expects it to have made total watches, and one list for each.
func (s *server) wantWatches(open, total int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(open, " open watches"), func() bool {
		return len(slices.DeleteFunc(s.api.Requests(pluginName), func(r fakeapi.Request) bool { return !r.Open || !r.Options.Watch })) == open
	})
	if got := s.api.Requests(pluginName); len(got) != 2*total {
		s.t.Errorf("got %d requests, want %d: %+v", len(got), 2*total, got)
	}
}

// portInUse is a server block that fails only after every OnStartup hook has run.
func portInUse(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return fmt.Sprintf(".:%d {\n BIND\n whoami\n}\n", l.Addr().(*net.TCPAddr).Port)
}

func TestReloadsAndBlocksShareOneIndex(t *testing.T) {
	s := newServer(t, etcdObjects()...)
	s.serve(block("podptr", "") + strings.Replace(block("podptr", ""), ".:0", "example.org:0", 1))
	s.wantWatches(2, 2)

	for _, bad := range []string{block("podptr { ttl x }", ""), block("podptr", "nonsense"), block("podptr", "") + portInUse(t)} {
		if s.load(bad) == nil {
			t.Fatalf("loaded %s", bad)
		}
		s.want(peer, dns.TypePTR, ptrTo("etcd-0.etcd.db"))
	}
	if got := len(running.plugins()); got != 2 {
		t.Errorf("after failed reloads, %d plugins run; want 2", got)
	}

	s.mustLoad(block("podptr { ttl 9 }", ""))
	s.want(peer, dns.TypePTR, "NOERROR aa 9 PTR "+etcd0+" |")
	s.wantWatches(2, 2)

	s.mustLoad(block("", ""))
	s.wantWatches(0, 2)
}

func TestReloadToAnotherCluster(t *testing.T) {
	other := newServer(t, fixture.Headless("db", "etcd"), fixture.Member("db", "etcd", "elsewhere", peer))
	s := newServer(t, etcdObjects()...)
	s.serve(block("podptr", ""))
	s.serve(block("podptr { kubeconfig "+writeKubeconfig(t, other.apiURL)+" }", ""))
	s.want(peer, dns.TypePTR, ptrTo("elsewhere.etcd.db"))
	s.wantWatches(0, 2)
	other.wantWatches(2, 2)
}

func TestSameConnection(t *testing.T) {
	via := func(proxy string) rest.Config {
		return rest.Config{Host: "api.invalid", Proxy: http.ProxyURL(&url.URL{Host: proxy})}
	}
	if !sameConnection(via("a.invalid"), via("a.invalid")) {
		t.Error("one proxy makes two connections")
	}
	if sameConnection(via("a.invalid"), via("b.invalid")) || sameConnection(via("a.invalid"), rest.Config{Host: "api.invalid"}) {
		t.Error("a change of proxy goes unnoticed")
	}
}

func TestRotatedTokenKeepsTheIndex(t *testing.T) {
	s := newServer(t, etcdObjects()...)
	tls := httptest.NewTLSServer(s.api) // client-go reads no credentials for plain HTTP
	t.Cleanup(func() { s.api.SetFaults(fakeapi.Faults{Down: true}); tls.Close() })
	kubeconfig, token := filepath.Join(t.TempDir(), "kubeconfig"), filepath.Join(t.TempDir(), "token")
	write := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(kubeconfig, fmt.Sprintf(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}],
		"users": [{"name": "u", "user": {"tokenFile": %q}}]}`, tls.URL, token))
	for _, content := range []string{"first", "second"} {
		write(token, content)
		s.serve(block("podptr { kubeconfig "+kubeconfig+" }", ""))
		s.wantWatches(2, 2)
	}
}

func TestFailedReloadsThatAddPodptrKeepAtMostOneIndex(t *testing.T) {
	s := newServer(t, etcdObjects()...)
	s.mustLoad(block("", ""))
	var others []*server
	for range 3 {
		other := newServer(t)
		others = append(others, other)
		if s.load(block("podptr { kubeconfig "+writeKubeconfig(t, other.apiURL)+" }", "")+portInUse(t)) == nil {
			t.Fatal("the reload worked")
		}
		if got := len(running.plugins()); got > 1 {
			t.Errorf("%d plugins run", got)
		}
		other.wantWatches(2, 2)
	}
	s.serve(block("podptr", ""))
	s.wantWatches(2, 2)
	for _, other := range others {
		other.wantWatches(0, 2)
	}
}

func TestWaitSurvivesAReload(t *testing.T) {
	joiner := fixture.Member("db", "etcd", "etcd-1")
	s := newServer(t, append(etcdObjects(), joiner)...)
	s.serve(block("podptr", ""))
	reply := s.hold("udp", unassigned)
	// The reload ends only when the old server's handlers have.
	reloaded := make(chan error)
	go func() { reloaded <- s.load(block("podptr", "")) }()
	eventually(t, "the new instance", func() bool { return len(running.plugins()) == 2 })
	s.api.Apply(fixture.WithAddrs(joiner, unassigned))
	if got, err := <-reply, <-reloaded; got != ptrTo("etcd-1.etcd.db") || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestShutdown(t *testing.T) {
	joiner := fixture.Member("db", "etcd", "etcd-1")
	s := newServer(t, append(etcdObjects(), joiner, fixture.Member("db", "etcd", "stuck"))...)
	s.serve(block("podptr", ""))
	if s.load("nonsense {") == nil { // which must not make the shutdown look like a reload
		t.Fatal("the reload worked")
	}

	// Lameduck lies between these hooks and the final ones.
	for _, hook := range s.instance.OnShutdown {
		_ = hook()
	}
	reply := s.hold("udp", unassigned)
	s.api.Apply(fixture.WithAddrs(joiner, unassigned))
	if got := <-reply; got != ptrTo("etcd-1.etcd.db") {
		t.Errorf("during lameduck: got %q", got)
	}

	aborted := testutil.ToFloat64(waits[hold.Aborted])
	reply = s.hold("udp", "10.244.7.8")
	s.instance.ShutdownCallbacks()
	if got := <-reply; !strings.HasPrefix(got, "NXDOMAIN") || testutil.ToFloat64(waits[hold.Aborted]) != aborted+1 {
		t.Errorf("at the end: got %q, want an aborted wait and NXDOMAIN", got)
	}
	s.wantWatches(0, 2)
	s.want(peer, dns.TypePTR, ptrTo("etcd-0.etcd.db"))
}

func TestReadyAtProcessStart(t *testing.T) {
	start := func(t *testing.T) *rig {
		api := fakeapi.New()
		api.SetFaults(fakeapi.Faults{Forbid: "pods"})
		r := startRig(t, "podptr", api)
		r.readyBy = time.Now().Add(r.StartupTimeout)
		time.Sleep(20 * time.Second)
		if r.Ready() {
			t.Error("ready before sync or time-out")
		}
		return r
	}
	inBubble(t, "by time-out", func(t *testing.T) {
		r := start(t)
		if time.Sleep(10 * time.Second); !r.Ready() {
			t.Error("not ready")
		}
	})
	inBubble(t, "by sync, for good", func(t *testing.T) {
		r := start(t)
		r.readyBy = r.readyBy.Add(time.Hour)
		r.api.SetFaults(fakeapi.Faults{})
		time.Sleep(time.Minute)
		r.api.SetFaults(fakeapi.Faults{Down: true})
		if synctest.Wait(); !r.Ready() {
			t.Error("not ready")
		}
	})
}

func TestReadyAtOnceAfterAReload(t *testing.T) {
	s := newServer(t, etcdObjects()...)
	s.api.SetFaults(fakeapi.Faults{Forbid: "pods"})
	corefile := block("podptr { startup_timeout 1h }", "")
	if s.mustLoad(corefile); running.plugins()[0].Ready() {
		t.Error("ready at process start, though unsynced")
	}
	s.want(peer, dns.TypePTR, kubernetesDenial)
	if s.mustLoad(corefile); !running.plugins()[0].Ready() {
		t.Error("not ready after a reload")
	}
}

func TestGauges(t *testing.T) {
	matches := func(members, starting, synced, healthy int) func() bool {
		want := fmt.Sprintf(`# HELP coredns_podptr_members The number of members.
# TYPE coredns_podptr_members gauge
coredns_podptr_members %d
# HELP coredns_podptr_starting_members The number of members that are waiting for an address.
# TYPE coredns_podptr_starting_members gauge
coredns_podptr_starting_members %d
# HELP coredns_podptr_synced 1 once pods and Services have been listed and watched.
# TYPE coredns_podptr_synced gauge
coredns_podptr_synced %d
# HELP coredns_podptr_watch_healthy 1 while the watches of pods and Services work.
# TYPE coredns_podptr_watch_healthy gauge
coredns_podptr_watch_healthy %d
`, members, starting, synced, healthy)
		return func() bool { return testutil.CollectAndCompare(gauges{}, strings.NewReader(want)) == nil }
	}
	if got := testutil.CollectAndCount(gauges{}); got != 0 {
		t.Errorf("without the stanza: got %d gauges", got)
	}
	s := newServer(t, append(etcdObjects(), fixture.Member("db", "etcd", "etcd-1"), fixture.Headless("web", "x"), fixture.Member("web", "x", "x-0"))...)
	s.api.SetFaults(fakeapi.Faults{Forbid: "pods"})
	s.mustLoad(block("podptr { exclude web }", ""))
	eventually(t, "unsynced gauges", matches(0, 0, 0, 0))
	s.api.SetFaults(fakeapi.Faults{})
	eventually(t, "synced gauges", matches(2, 1, 1, 1))
	s.api.SetFaults(fakeapi.Faults{Down: true})
	eventually(t, "gauges of an outage", matches(2, 1, 1, 0))
}
