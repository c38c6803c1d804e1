package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
)

// inventive is a cloud's resolver, which has a name for every address.
const inventive = `.:53 {
    bind %s
    template IN PTR in-addr.arpa {
        answer "{{ .Name }} 300 IN PTR made-up.example.net."
    }
    template ANY ANY {
        rcode NXDOMAIN
    }
}`

// nodeLocal has the cache and forwarding of NodeLocal DNSCache.
const nodeLocal = `.:53 {
    bind %s
    errors
    cache 30
    forward . %s {
        force_tcp
    }
}`

func TestJoinsBehindANodeCache(t *testing.T) {
	cluster := start(t, lab.Options{Node: true})
	upstream := newAddress(t)
	serve(t, "upstream", upstream, fmt.Sprintf(inventive, upstream))

	for _, tc := range []struct {
		name, stanza string
		joins        int
	}{{"podptr", "podptr", 8}, {"stock", "", 3}} {
		t.Run(tc.name, func(t *testing.T) {
			var replicas []string
			for _, name := range []string{"a", "b"} {
				replicas = append(replicas, hostPort(serveReady(t, name, lab.Corefile{Podptr: tc.stanza, Upstream: upstream})))
			}
			cache := newAddress(t)
			serve(t, "cache", cache, fmt.Sprintf(nodeLocal, cache, strings.Join(replicas, " ")))
			check(t, probe.Client{Server: cache}.Expect(probe.PTR("10.244.9.9"), "made-up.example.net."))
			lookups(t, cache)

			etcd, err := cluster.StartEtcd(t.Context(), lab.EtcdOptions{Namespace: tc.name, Nameserver: cache})
			check(t, err)
			defer etcd.Close()
			var failures []error
			for range tc.joins {
				result, err := etcd.Join(t.Context())
				check(t, err)
				if err := result.Err(); err != nil {
					failures = append(failures, err)
				}
			}
			t.Logf("%d of %d joined on their first start", tc.joins-len(failures), tc.joins)
			if tc.stanza != "" {
				check(t, failures...)
			} else if len(failures) == 0 {
				t.Error("stock refused nobody, so this test cannot tell whether podptr works")
			}
		})
	}
}
