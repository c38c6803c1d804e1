// Package postgres shows podptr from the side of a database that checks its clients' host names.
package postgres

import (
	"context"
	"fmt"
	"strings"
	"testing"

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
func psql(server string) string {
	return fmt.Sprintf(`psql 'host=%s user=postgres' --no-psqlrc --tuples-only --command='select inet_client_addr()'`, server)
}

// outcome waits for a pod to end, and returns whether it succeeded, and its log.
func outcome(t *testing.T, pod *corev1.Pod) (ok bool, log string) {
	pod, err := cluster.AwaitPod(t.Context(), pod.Namespace, pod.Name, func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	rig.Check(t, err)
	log, err = cluster.PodLog(t.Context(), pod.Namespace, pod.Name)
	rig.Check(t, err)
	return pod.Status.Phase == corev1.PodSucceeded, log
}

// newClient returns a member of the Service "clients" that logs in as its first act.
func newClient(t *testing.T, server, nameserver string) *corev1.Pod {
	pod := withPostgres(t, "client", psql(server), nameserver)
	pod.Labels, pod.Spec.Hostname, pod.Spec.Subdomain = map[string]string{"app": "clients"}, pod.Name, "clients"
	return pod
}

// The server's lookups take the worst way. It gets the client's name from one replica, since the other refuses PTR queries,
// and confirms the name on the other. Each replica learns the address only while it holds that query.
func TestFirstLogin(t *testing.T) {
	naming, confirming := rig.NewLate(t, cluster, &rig.Upstream{}), rig.NewLate(t, cluster, &rig.Upstream{})
	namer := rig.DNS(t, cluster, "naming", naming.Corefile(rig.Stanza(t)))
	corefile := confirming.Corefile(rig.Stanza(t) + "\nacl {\n block type PTR\n}")
	corefile.Addr = rig.NewAddress(t)
	// If the kubernetes plugin passes on every name that it lacks, the upstream shows when a name is held.
	confirmer := rig.Serve(t, "confirming", corefile.Addr, strings.Replace(corefile.String(), "fallthrough in-addr.arpa ip6.arpa", "fallthrough", 1))
	rig.Check(t, probe.AwaitReady(t.Context(), confirmer))

	client, gate := newClient(t, startServer(t, confirmer.Addr, namer.Addr), namer.Addr), rig.NewGate(t, cluster)
	gate.AsInitContainer(&client.Spec)
	fromNamer := naming.API.Withhold(t, rig.AddressOf(client.Namespace, client.Name))
	fromConfirmer := confirming.API.Withhold(t, rig.AddressOf(client.Namespace, client.Name))
	create(t, client)
	addr, logIn := gate.Await()
	fromNamer.AwaitCaught()
	fromConfirmer.AwaitCaught()
	logIn()

	rig.AwaitEvent(t, "the lookup of the address", naming.Upstream.Asked(addr))
	fromNamer.Release()
	rig.AwaitEvent(t, "the lookup of the name", confirming.Upstream.AskedFor("client.clients."+client.Namespace+".svc.cluster.local."))
	fromConfirmer.Release()
	if ok, log := outcome(t, client); !ok {
		t.Error(log)
	}
}

func TestFirstLoginWithoutPodptr(t *testing.T) {
	late := rig.NewLate(t, cluster, &rig.Upstream{})
	d := rig.DNS(t, cluster, "dns", late.Corefile(""))
	client := newClient(t, startServer(t, d.Addr), d.Addr)
	late.API.Withhold(t, rig.AddressOf(client.Namespace, client.Name))
	create(t, client)
	if ok, log := outcome(t, client); ok || !strings.Contains(log, "no pg_hba.conf entry") {
		t.Errorf("want a refusal, got: %s", log)
	}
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
	client := withPostgres(t, "outside", psql(server), d.Addr)
	create(t, client)
	if ok, log := outcome(t, client); !ok || !strings.Contains(log, outsideAddr) {
		t.Errorf("want a login from %s, got: %s", outsideAddr, log)
	}
	if !upstream.AskedAbout(outsideAddr) {
		t.Error("PostgreSQL did not look up its client")
	}
	if held := rig.Metric(t, probe.Held, d); held != 0 {
		t.Errorf("%v queries were held", held)
	}
}
