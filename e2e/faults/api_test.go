package faults

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/synth"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPIServerAway(t *testing.T) {
	nft := func(ctx context.Context, command string) error {
		_, err := lab.Run(ctx, "nft", command)
		return err
	}
	for name, tc := range map[string]struct {
		leave, comeBack func(context.Context, *lab.Cluster) error
		away            time.Duration
	}{
		// After so long, client-go's own backoff would be between 12 and 60 s.
		"killed": {
			func(_ context.Context, c *lab.Cluster) error { c.APIServerProcess().Kill(); return nil },
			func(ctx context.Context, c *lab.Cluster) error { return c.StartAPIServer(ctx) },
			20 * time.Second,
		},
		"black-holed": {
			func(ctx context.Context, _ *lab.Cluster) error {
				return nft(ctx, "table inet hole { chain in { type filter hook input priority 0; ip daddr "+lab.NodeIPv4+" tcp dport 6443 drop; }; }")
			},
			func(ctx context.Context, _ *lab.Cluster) error { return nft(ctx, "delete table inet hole") },
			7 * time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cluster := t.Context(), controlPlane(t)
			old := member("old", "10.250.0.9")
			check(t, synth.Put(ctx, cluster.Store, old, member("stuck")))
			// Shorter pings than client-go's, which notice a black hole after 45 s.
			d := serveReady(t, "dns", lab.Corefile{Podptr: "podptr"}, "HTTP2_READ_IDLE_TIMEOUT_SECONDS=2", "HTTP2_PING_TIMEOUT_SECONDS=3")
			peer := probe.Client{Server: d.Addr, From: peerAddr}
			check(t, probe.AwaitMetric(ctx, d, starting, 1))
			lookups(t, d.Addr, peerAddr, "peer")

			check(t, tc.leave(ctx, cluster), probe.AwaitMetric(ctx, d, healthy, 0))
			check(t, synth.Delete(ctx, cluster.Store, old), synth.Put(ctx, cluster.Store, member("new", "10.250.0.9")))
			latest, err := cluster.Store.Put(ctx, "/elsewhere", "")
			check(t, err)
			_, err = cluster.Store.Compact(ctx, latest.Header.Revision)
			check(t, err)

			time.Sleep(tc.away)
			check(t, peer.Expect(probe.PTR("10.250.0.9"), nameOf("old")), peer.Expect(probe.PTR(freeAddr), "NXDOMAIN"))
			if n := metric(t, d, "coredns_podptr_wait_duration_seconds_count"); n != 0 {
				t.Errorf("%v queries waited while the watch was known to be broken", n)
			}
			if page, err := probe.Get(d, "8181", "/ready"); page != "OK" {
				t.Errorf("not ready during the outage: %q, %v", page, err)
			}

			check(t, tc.comeBack(ctx, cluster))
			back := time.Now()
			check(t, d.Await(ctx, 10*time.Second, func(context.Context) error { return peer.Expect(probe.PTR("10.250.0.9"), nameOf("new")) }))
			t.Logf("right again %s after the API server was", time.Since(back).Round(100*time.Millisecond))

			check(t, probe.AwaitMetric(ctx, d, healthy, 1))
			held := ask(d, freeAddr, nameOf("stuck"))
			check(t, synth.Put(ctx, cluster.Store, member("stuck", freeAddr)), <-held)
			if warnings, infos := podptrLog(d, "WARNING"), podptrLog(d, "INFO"); len(warnings) != 1 || len(infos) != 2 {
				t.Errorf("want one line each for the sync, the outage and its end, got %q and %q", warnings, infos)
			}
		})
	}
}

func TestMissingPermission(t *testing.T) {
	ctx, cluster := t.Context(), controlPlane(t)
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "dns"}}
	_, roleErr := cluster.Client.RbacV1().ClusterRoles().Create(ctx, role, metav1.CreateOptions{})
	_, bindingErr := cluster.Kubectl(ctx, "create", "clusterrolebinding", "dns", "--clusterrole=dns", "--user="+lab.LimitedUser)
	check(t, roleErr, bindingErr)
	allowOnPods := func(verbs ...string) error {
		role.Rules = []rbacv1.PolicyRule{
			{APIGroups: []string{"", "discovery.k8s.io"}, Resources: []string{"services", "namespaces", "endpointslices"}, Verbs: []string{"list", "watch"}},
			{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: verbs},
		}
		_, err := cluster.Client.RbacV1().ClusterRoles().Update(ctx, role, metav1.UpdateOptions{})
		return err
	}

	for name, verb := range map[string]string{"neither list nor watch": "get", "list alone": "list"} {
		t.Run(name, func(t *testing.T) {
			check(t, allowOnPods(verb))
			d := serveReady(t, "dns", lab.Corefile{Podptr: "podptr { startup_timeout 2s }", Kubeconfig: lab.LimitedKubeconfig})
			lookups(t, d.Addr)
			time.Sleep(3 * time.Second) // for several retries
			client := probe.Client{Server: d.Addr}
			check(t, client.Expect(probe.PTR(peerAddr), "NXDOMAIN"))
			lines := podptrLog(d, "WARNING")
			if len(lines) != 1 || !strings.Contains(lines[0], "grant list and watch on pods") || strings.Contains(d.Output(), "[ERROR]") {
				t.Errorf("want one line with the remedy, got:\n%s", d.Output())
			}
			check(t, allowOnPods("list", "watch"), probe.AwaitMetric(ctx, d, healthy, 1), client.Expect(probe.PTR(peerAddr), nameOf("peer")))
		})
	}
}
