// Package postgres shows podptr from the side of a database that checks its clients' host names.
package postgres

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"

	corev1 "k8s.io/api/core/v1"
)

// outsideAddr is private, and far from the pods.
const outsideAddr = "192.168.7.1"

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{Prepare: lab.ProvidePostgres})
	cluster = lab.Must(lab.Start(context.Background(), lab.Options{Node: true}))
	m.Run()
}

// psql returns a command that logs in, and prints the address that the server saw.
func psql(server, options string) string {
	return fmt.Sprintf(`psql 'host=%s user=postgres %s' --no-psqlrc --tuples-only --command='select inet_client_addr()'`, server, options)
}

// run waits for a pod to end, and returns whether it succeeded, and its log.
func run(t *testing.T, pod *corev1.Pod) (ok bool, log string) {
	create(t, pod)
	pod, err := cluster.AwaitPod(t.Context(), pod.Namespace, pod.Name, func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	rig.Check(t, err)
	log, err = cluster.PodLog(t.Context(), pod.Namespace, pod.Name)
	rig.Check(t, err)
	return pod.Status.Phase == corev1.PodSucceeded, log
}

// logIn starts n members, each of which logs in as its first act, and returns the logs of those that failed.
// Of two replicas, one is 100 ms behind. The server's lookups always take the worst way: it gets a
// name from the current replica, since the other refuses PTR queries, and confirms it on the other.
func logIn(t *testing.T, stanza string, n int) (failures []string, behind *lab.CoreDNS) {
	slow := rig.NewAPIProxy(t, cluster, func(*http.Request) { time.Sleep(100 * time.Millisecond) })
	current := rig.DNS(t, cluster, "current", lab.Corefile{Podptr: stanza})
	behind = rig.DNS(t, cluster, "behind", lab.Corefile{Podptr: stanza + "\nacl {\n block type PTR\n}", Kubeconfig: slow.Kubeconfig})
	server := startServer(t, behind.Addr, current.Addr)
	for i := range n {
		pod := withPostgres(t, fmt.Sprint("client-", i), psql(server, ""), current.Addr)
		pod.Labels, pod.Spec.Hostname, pod.Spec.Subdomain = map[string]string{"app": "clients"}, pod.Name, "clients"
		if ok, log := run(t, pod); !ok {
			failures = append(failures, log)
		}
	}
	t.Logf("%s: %d of %d first logins succeeded", t.Name(), n-len(failures), n)
	return failures, behind
}

func TestFirstLogin(t *testing.T) {
	t.Run("podptr", func(t *testing.T) {
		failures, behind := logIn(t, rig.Stanza(t), 5)
		for _, log := range failures {
			t.Error(log)
		}
		if rig.Metric(t, `coredns_podptr_answers_total{type="A"}`, behind) == 0 {
			t.Error("the replica that is behind confirmed no name")
		}
	})
	t.Run("stock", func(t *testing.T) {
		if failures, _ := logIn(t, "", 3); !strings.Contains(strings.Join(failures, ""), "no pg_hba.conf entry") {
			t.Errorf("no login was refused, so this run cannot tell podptr from stock: %q", failures)
		}
	})
}

func TestOutsideClientWhileAMemberIsStuck(t *testing.T) {
	ctx, upstream := t.Context(), new(rig.Upstream)
	d := rig.DNS(t, cluster, "dns", lab.Corefile{Podptr: rig.Stanza(t), Upstream: upstream.Start(t)})
	server := startServer(t, d.Addr)
	rig.Check(t, synth.Create(ctx, cluster.Client, synth.Member(rig.Namespace(t), "clients", "stuck")))
	rig.AwaitMetric(t, probe.Starting, 1, d)

	// psql cannot choose its own address, so the node gives it one on the way.
	_, err := lab.Run(ctx, "nft", fmt.Sprintf(
		"table ip outside { chain out { type nat hook postrouting priority 100; ip daddr %s tcp dport 5432 snat to %s; }; }", server, outsideAddr))
	rig.Check(t, err, lab.AddAddress(outsideAddr))
	if ok, log := run(t, withPostgres(t, "outside", psql(server, "connect_timeout=3"), d.Addr)); !ok || !strings.Contains(log, outsideAddr) {
		t.Errorf("want a login from %s, got: %s", outsideAddr, log)
	}
	if !upstream.AskedAbout(outsideAddr) {
		t.Error("PostgreSQL did not look up its client")
	}
	if held := rig.Metric(t, probe.Held, d); held != 0 {
		t.Errorf("%v queries were held", held)
	}
}
