// Package faults breaks things around podptr, with lookups running throughout.
package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/synth"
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
)

func member(name string, addrs ...string) *corev1.Pod {
	return fixture.Member("db", "etcd", name, addrs...)
}

func nameOf(member string) string { return member + ".etcd.db.svc.cluster.local." }

// controlPlane has 3,000 pods, and the member "peer", from whose address a test can ask.
func controlPlane(t *testing.T) *lab.Cluster {
	t.Helper()
	rig.Check(t, lab.AddAddress(peerAddr))
	cluster, err := lab.Start(t.Context(), lab.Options{Preload: func(ctx context.Context, store *clientv3.Client) error {
		return errors.Join(synth.Preload(3000)(ctx, store),
			synth.Put(ctx, store, fixture.Namespace("db"), synth.Headless("db", "etcd", synth.EtcdPort), member("peer", peerAddr)))
	}})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, cluster.Stop()) })
	return cluster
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

// wasCut reports whether the server closed a connection that it had just accepted, as CoreDNS does when it reloads.
func wasCut(err error) bool { return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF) }

// lookups keeps asking for a Service, for names that must be forwarded, and for the PTR of any
// members given as address and name. Only a connection that was cut is tried again.
func lookups(t *testing.T, server string, members ...string) (stop func()) {
	return during(t, "lookups", func(n int) error {
		c := probe.Client{Server: server, TCP: n%2 == 1}
		expect := func(query *dns.Msg, want string) error {
			err := c.Expect(query, want)
			if wasCut(err) {
				return c.Expect(query, want)
			}
			return err
		}
		errs := []error{
			expect(probe.A("kubernetes.default.svc.cluster.local."), "10.96.0.1"),
			expect(probe.A(fmt.Sprint("host-", n, ".example.org.")), "NXDOMAIN"),
		}
		for i := 0; i < len(members); i += 2 {
			errs = append(errs, expect(probe.PTR(members[i]), nameOf(members[i+1])))
		}
		return errors.Join(errs...)
	})
}

// askHeld sends the peer's PTR query for addr, which must be new to the server's cache, and returns
// when the server has it. That shows at the upstream resolver, which podptr asks during a hold.
// A query that was not held is answered from there, and so cannot name a member that reports addr later.
func askHeld(t *testing.T, d *lab.CoreDNS, upstream *rig.Upstream, addr, want string) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- probe.Client{Server: d.Addr, From: peerAddr}.Expect(probe.PTR(addr), want) }()
	rig.Check(t, d.Await(t.Context(), time.Minute, func(context.Context) error {
		if !upstream.AskedAbout(addr) {
			return fmt.Errorf("the query for %s has not reached the upstream resolver", addr)
		}
		return nil
	}))
	return result
}
