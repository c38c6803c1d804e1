package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"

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
	}{
		"killed": {
			func(_ context.Context, c *lab.Cluster) error { c.APIServerProcess().Kill(); return nil },
			func(ctx context.Context, c *lab.Cluster) error { return c.StartAPIServer(ctx) },
		},
		"black-holed": {
			func(ctx context.Context, _ *lab.Cluster) error {
				return nft(ctx, "table inet hole { chain in { type filter hook input priority 0; ip daddr "+lab.NodeIPv4+" tcp dport 6443 drop; }; }")
			},
			func(ctx context.Context, _ *lab.Cluster) error { return nft(ctx, "delete table inet hole") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cluster, upstream := t.Context(), controlPlane(t), new(rig.Upstream)
			old := member("old", "10.250.0.9")
			rig.Check(t, synth.Put(ctx, cluster.Store, old, member("stuck")))
			// Shorter pings than client-go's, which notice a black hole after 45 s.
			d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: "podptr", Upstream: upstream.Start(t)}, "HTTP2_READ_IDLE_TIMEOUT_SECONDS=2", "HTTP2_PING_TIMEOUT_SECONDS=3")
			peer := probe.Client{Server: d.Addr, From: peerAddr}
			rig.AwaitMetric(t, probe.Starting, 1, d)
			lookups(t, d.Addr, peerAddr, "peer")

			rig.Check(t, tc.leave(ctx, cluster), probe.AwaitMetric(ctx, d, probe.Healthy, 0))
			rig.Check(t, synth.Delete(ctx, cluster.Store, old), synth.Put(ctx, cluster.Store, member("new", "10.250.0.9")))
			rig.Check(t, synth.Compact(ctx, cluster.Store))

			time.Sleep(10 * time.Second) // for which holds may still begin
			rig.Check(t, peer.Expect(probe.PTR("10.250.0.9"), nameOf("old")), peer.Expect(probe.PTR("10.250.0.4"), "NXDOMAIN"))
			if n := rig.Metric(t, probe.Held, d); n != 0 {
				t.Errorf("%v queries were held although the watch had long been broken", n)
			}
			if page, err := probe.Get(d, "8181", "/ready"); page != "OK" {
				t.Errorf("not ready during the outage: %q, %v", page, err)
			}

			rig.Check(t, tc.comeBack(ctx, cluster))
			rig.Check(t, d.Await(ctx, time.Minute, func(context.Context) error { return peer.Expect(probe.PTR("10.250.0.9"), nameOf("new")) }))

			rig.AwaitMetric(t, probe.Healthy, 1, d)
			held := askHeld(t, d, upstream, freeAddr, nameOf("stuck"))
			rig.Check(t, synth.Put(ctx, cluster.Store, member("stuck", freeAddr)), <-held)
			if warnings, infos := podptrLog(d, "WARNING"), podptrLog(d, "INFO"); len(warnings) != 1 || len(infos) != 2 {
				t.Errorf("want one line each for the sync, the outage and its end, got %q and %q", warnings, infos)
			}
		})
	}
}

// An API server that has restarted accepts a watch, and then ends it with the error 410.
func TestUnhealthyUntilRelisted(t *testing.T) {
	ctx, cluster := t.Context(), controlPlane(t)
	var stalling, stalled atomic.Bool
	resumed, resume := context.WithCancel(ctx)
	defer resume()
	proxy := rig.NewAPIProxy(t, cluster, func(r *http.Request) {
		isList := r.URL.Query().Get("watch") != "true" || r.URL.Query().Has("sendInitialEvents")
		if stalling.Load() && isList && strings.HasSuffix(r.URL.Path, "/pods") {
			stalled.Store(true)
			<-resumed.Done()
		}
	})
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: "podptr { kubeconfig " + proxy.Kubeconfig + " }"})
	rig.AwaitMetric(t, probe.Healthy, 1, d)

	cluster.APIServerProcess().Kill()
	rig.AwaitMetric(t, probe.Healthy, 0, d)
	stalling.Store(true)
	stopSampling := during(t, "samples of health before the list has ended", func(int) error {
		value, err := probe.Metric(d, probe.Healthy)
		if value != 0 {
			return errors.New("podptr reports a healthy watch")
		}
		return err
	})
	rig.Check(t, synth.Put(ctx, cluster.Store, member("new", freeAddr)), synth.Compact(ctx, cluster.Store), cluster.StartAPIServer(ctx))
	rig.Check(t, d.Await(ctx, time.Minute, func(context.Context) error {
		if !stalled.Load() {
			return errors.New("podptr has not begun to list pods")
		}
		return nil
	}))
	time.Sleep(3 * time.Second) // the length of the relist, in which the watch of Services comes back
	stopSampling()

	resume()
	rig.AwaitMetric(t, probe.Healthy, 1, d)
	rig.Check(t, probe.Client{Server: d.Addr}.Expect(probe.PTR(freeAddr), nameOf("new")))
}

// apiMetric returns one series of the API server.
func apiMetric(ctx context.Context, cluster *lab.Cluster, series string) (float64, error) {
	page, err := cluster.Client.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	return probe.Series(string(page), series)
}

func TestMissingPermission(t *testing.T) {
	ctx, cluster := t.Context(), controlPlane(t)
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "dns"}}
	_, roleErr := cluster.Client.RbacV1().ClusterRoles().Create(ctx, role, metav1.CreateOptions{})
	_, bindingErr := cluster.Kubectl(ctx, "create", "clusterrolebinding", "dns", "--clusterrole=dns", "--user="+lab.LimitedUser)
	rig.Check(t, roleErr, bindingErr)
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
			rig.Check(t, allowOnPods(verb))
			d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: "podptr { startup_timeout 2s }", Kubeconfig: lab.LimitedKubeconfig})
			lookups(t, d.Addr)
			awaitRetries(t, cluster)
			client := probe.Client{Server: d.Addr}
			rig.Check(t, client.Expect(probe.PTR(peerAddr), "NXDOMAIN"))
			lines := podptrLog(d, "WARNING")
			if len(lines) != 1 || !strings.Contains(lines[0], "grant list and watch on pods") || strings.Contains(d.Output(), "[ERROR]") {
				t.Errorf("want one line with the remedy, got:\n%s", d.Output())
			}
			rig.Check(t, allowOnPods("list", "watch"), probe.AwaitMetric(ctx, d, probe.Healthy, 1), client.Expect(probe.PTR(peerAddr), nameOf("peer")))
		})
	}
}

// awaitRetries returns when the API server has refused two more requests.
func awaitRetries(t *testing.T, cluster *lab.Cluster) {
	const refused = `authorization_attempts_total{result="no-opinion"}`
	before, err := apiMetric(t.Context(), cluster, refused)
	rig.Check(t, err, lab.Await(t.Context(), "retries", time.Minute, func(ctx context.Context) error {
		now, err := apiMetric(ctx, cluster, refused)
		if err == nil && now < before+2 {
			return fmt.Errorf("%v more requests were refused", now-before)
		}
		return err
	}))
}
