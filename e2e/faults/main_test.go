// Package faults breaks things around podptr, with lookups running throughout.
package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/probe"
	"github.com/podptr/podptr/e2e/synth"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
)

func TestMain(m *testing.M) {
	lab.Isolate(lab.Needs{})
	m.Run()
}

// Members of db/etcd have no EndpointSlice, so only podptr can name them.
const (
	peerAddr = "10.250.0.2"
	freeAddr = "10.250.0.3"

	healthy  = "coredns_podptr_watch_healthy"
	starting = "coredns_podptr_starting_members"
)

func member(name string, addrs ...string) *corev1.Pod {
	return fixture.Member("db", "etcd", name, addrs...)
}

func nameOf(member string) string { return member + ".etcd.db.svc.cluster.local." }

func waits(outcome string) string {
	return fmt.Sprintf("coredns_podptr_waits_total{outcome=%q}", outcome)
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, options lab.Options) *lab.Cluster {
	t.Helper()
	cluster, err := lab.Start(t.Context(), options)
	check(t, err)
	t.Cleanup(func() { check(t, cluster.Stop()) })
	return cluster
}

// controlPlane has 3,000 pods, and the member "peer", from whose address a test can ask.
func controlPlane(t *testing.T) *lab.Cluster {
	t.Helper()
	check(t, lab.AddAddress(peerAddr))
	return start(t, lab.Options{Preload: func(ctx context.Context, store *clientv3.Client) error {
		return errors.Join(synth.Preload(3000)(ctx, store),
			synth.Put(ctx, store, fixture.Namespace("db"), fixture.Headless("db", "etcd"), member("peer", peerAddr)))
	}})
}

func newAddress(t *testing.T) string {
	t.Helper()
	addr, err := lab.NewAddress(lab.IPv4)
	check(t, err)
	return addr
}

// serve runs any Corefile that binds addr.
func serve(t *testing.T, name, addr, corefile string, env ...string) *lab.CoreDNS {
	t.Helper()
	d, err := lab.StartCoreDNS(t.Context(), strings.ReplaceAll(t.Name(), "/", "-")+"-"+name, corefile, env...)
	check(t, err)
	t.Cleanup(d.Kill)
	d.Addr = addr
	return d
}

// serveReady runs kubeadm's Corefile, and waits until it is ready.
func serveReady(t *testing.T, name string, corefile lab.Corefile, env ...string) *lab.CoreDNS {
	t.Helper()
	if corefile.Addr == "" {
		corefile.Addr = newAddress(t)
	}
	d := serve(t, name, corefile.Addr, corefile.String(), env...)
	check(t, d.Await(t.Context(), time.Minute, func(context.Context) error {
		page, err := probe.Get(d, "8181", "/ready")
		if err == nil && page != "OK" {
			return fmt.Errorf("not ready: %s", page)
		}
		return err
	}))
	return d
}

func metric(t *testing.T, d *lab.CoreDNS, series string) float64 {
	t.Helper()
	value, err := probe.Metric(d, series)
	check(t, err)
	return value
}

// podptrLog returns the plugin's lines at a level.
func podptrLog(d *lab.CoreDNS, level string) (lines []string) {
	for line := range strings.Lines(d.Output()) {
		if strings.HasPrefix(line, "["+level+"] plugin/podptr") {
			lines = append(lines, line)
		}
	}
	return lines
}

// during calls try every 10 ms until the test ends or stop is called, and fails the test if it ever fails.
func during(t *testing.T, what string, try func(n int) error) (stop func()) {
	done, finished := make(chan struct{}), make(chan struct{})
	var tries int
	var failures []error
	go func() {
		defer close(finished)
		for {
			if err := try(tries); err != nil {
				failures = append(failures, err)
			}
			tries++
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(done)
		<-finished
		t.Logf("%s: %d of %d failed", what, len(failures), tries)
		if len(failures) > 0 {
			t.Errorf("%s: the first failure was %v", what, failures[0])
		}
	})
	t.Cleanup(stop)
	return stop
}

// lookups keeps asking for a Service, for names that must be forwarded, and for the PTR of any
// members given as address and name. Only a reset connection is tried again: CoreDNS closes those
// that it has just accepted when it reloads.
func lookups(t *testing.T, server string, members ...string) (stop func()) {
	return during(t, "lookups", func(n int) error {
		c := probe.Client{Server: server, TCP: n%2 == 1}
		expect := func(query *dns.Msg, want string) error {
			err := c.Expect(query, want)
			if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF) {
				return c.Expect(query, want)
			}
			return err
		}
		errs := []error{
			expect(new(dns.Msg).SetQuestion("kubernetes.default.svc.cluster.local.", dns.TypeA), "10.96.0.1"),
			expect(new(dns.Msg).SetQuestion(fmt.Sprint("host-", n, ".example.org."), dns.TypeA), "NXDOMAIN"),
		}
		for i := 0; i < len(members); i += 2 {
			errs = append(errs, expect(probe.PTR(members[i]), nameOf(members[i+1])))
		}
		return errors.Join(errs...)
	})
}

// ask sends a peer's PTR query in the background, and leaves it time to arrive.
func ask(d *lab.CoreDNS, addr, want string) <-chan error {
	result := make(chan error, 1)
	go func() { result <- probe.Client{Server: d.Addr, From: peerAddr}.Expect(probe.PTR(addr), want) }()
	time.Sleep(500 * time.Millisecond)
	return result
}

func hostPort(d *lab.CoreDNS) string { return net.JoinHostPort(d.Addr, "53") }
