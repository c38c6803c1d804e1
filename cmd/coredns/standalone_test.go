package main

import (
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/deploy/standalone"
)

// These tests run the standalone's shipped Corefiles, beside a node's resolver that denies every cluster name.

const apiService = "kubernetes.default.svc.cluster.local."

// A standaloneServer has its addresses for DNS and for the ready plugin.
type standaloneServer struct{ dns, ready string }

// startStandalone changes only a shipped Corefile's addresses, and how long podptr waits for the API server.
func startStandalone(t *testing.T, file, kubeconfig, clusterDNS string) standaloneServer {
	text, err := standalone.Files.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	s := standaloneServer{freeAddress(t), freeAddress(t)}
	_, port, _ := net.SplitHostPort(s.dns)
	nodeResolver := serveDNS(t, func(query *dns.Msg) *dns.Msg { return new(dns.Msg).SetRcode(query, dns.RcodeNameError) })
	start(t, strings.NewReplacer(
		":53 ", ":"+port+" ",
		"    errors\n", "    errors\n    bind 127.0.0.1\n",
		"health {", "health 127.0.0.1:0 {",
		"prometheus :9153", "prometheus 127.0.0.1:0",
		"    ready\n", "    ready "+s.ready+"\n",
		"podptr cluster.local", "podptr cluster.local {\nstartup_timeout 100ms\nkubeconfig "+kubeconfig+"\n}",
		"        fallthrough ", "        kubeconfig "+kubeconfig+"\n        startup_timeout 100ms\n        fallthrough ",
		standalone.ExampleClusterDNS, clusterDNS,
		"/etc/resolv.conf", nodeResolver,
	).Replace(string(text)))
	return s
}

func TestTheStandaloneNeverDeniesAClusterName(t *testing.T) {
	var queries atomic.Int64
	for name, tc := range map[string]struct {
		// ignores is which queries cluster DNS leaves unanswered.
		ignores func(dns.Question) bool
		// mayFail says that a lookup may get SERVFAIL.
		mayFail bool
	}{
		"cluster DNS loses a quarter of its packets": {func(dns.Question) bool { return queries.Add(1)%4 == 0 }, true},
		"cluster DNS has no pods":                    {func(dns.Question) bool { return true }, true},
		// So is its answer to the query of forward's health check, ". NS".
		"the upstream of cluster DNS is silent": {func(q dns.Question) bool { return q.Name != apiService }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clusterDNS := serveDNS(t, func(query *dns.Msg) *dns.Msg {
				if tc.ignores(query.Question[0]) {
					return nil
				}
				return replyWith(query, "A 10.96.0.1")
			})
			s := startStandalone(t, "Corefile.cluster-dns", emptyCluster(t), clusterDNS)
			// External lookups that time out are what sets forward's health check off.
			var lookups sync.WaitGroup
			for range 20 {
				lookups.Go(func() { _, _ = ask(s.dns, "www.example.org.", dns.TypeA) })
			}
			lookups.Wait()
			for range 20 {
				lookups.Go(func() {
					reply, err := ask(s.dns, apiService, dns.TypeA)
					if err != nil || len(reply.Answer) == 0 && (!tc.mayFail || reply.Rcode != dns.RcodeServerFailure) {
						t.Errorf("got the error %v and:\n%v", err, reply)
					}
				})
			}
			lookups.Wait()
		})
	}
}

func TestTheStandaloneWithoutTheAPIServer(t *testing.T) {
	down := func(t *testing.T) string {
		return kubeconfigOf(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	}
	want := func(t *testing.T, s standaloneServer, name string, qtype uint16, rcode int) {
		t.Helper()
		if reply, err := ask(s.dns, name, qtype); err != nil || reply.Rcode != rcode {
			t.Errorf("want %s for %s; got the error %v and:\n%v", dns.RcodeToString[rcode], name, err, reply)
		}
	}
	t.Run("is ready, and passes queries on", func(t *testing.T) {
		clusterDNS := serveDNS(t, func(query *dns.Msg) *dns.Msg { return replyWith(query, "A 10.96.0.1") })
		s := startStandalone(t, "Corefile.cluster-dns", down(t), clusterDNS)
		awaitReady(t, s.ready)
		want(t, s, apiService, dns.TypeA, dns.RcodeSuccess)
		want(t, s, "1.0.96.10.in-addr.arpa.", dns.TypePTR, dns.RcodeServerFailure)
	})
	// If such a replica were ready, a rollout would put it in place of those that work.
	t.Run("is not ready if it has no cluster DNS to ask", func(t *testing.T) {
		s := startStandalone(t, "Corefile", down(t), "")
		want(t, s, apiService, dns.TypeA, dns.RcodeServerFailure)
		if got := readiness(t, s.ready); got != http.StatusServiceUnavailable {
			t.Errorf("the ready plugin answers %d", got)
		}
	})
}
