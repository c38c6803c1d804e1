package lab

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// WithLookups is [WithLookupsAt] the kube-dns Service.
func WithLookups(t *testing.T, steps func()) {
	t.Helper()
	WithLookupsAt(t, KubeDNSIP, steps)
}

// WithLookupsAt runs steps while a client asks a server for a name, 50 times a second.
// Like a stub resolver it tries each lookup twice, and one that fails both times fails the test.
func WithLookupsAt(t *testing.T, server string, steps func()) {
	t.Helper()
	var total, retried, failed atomic.Int64
	start := time.Now()
	lookUpTwice := func() {
		total.Add(1)
		if lookUpAPIServer(server) == nil {
			return
		}
		retried.Add(1)
		if err := lookUpAPIServer(server); err != nil && failed.Add(1) == 1 {
			t.Errorf("first failed lookup, after %s: %v", time.Since(start).Round(time.Millisecond), err)
		}
	}
	var lookups sync.WaitGroup
	done := make(chan struct{})
	lookups.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ; {
			lookups.Go(lookUpTwice)
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	defer func() {
		close(done)
		lookups.Wait()
		t.Logf("lookups: %d failed and %d retried of %d", failed.Load(), retried.Load(), total.Load())
	}()
	steps()
}

// AwaitSteadyDNS waits until kube-proxy has caught up with cluster DNS's pods. It can refuse
// queries for a second after the first of them is ready.
func AwaitSteadyDNS(ctx context.Context) error {
	return Await(ctx, "cluster DNS to answer steadily", time.Minute, func(context.Context) error {
		for range 20 {
			if err := LookUpAPIServer(); err != nil {
				return err
			}
		}
		return nil
	})
}

// LookUpAPIServer asks the kube-dns Service for the API server's address, once, from a new port.
func LookUpAPIServer() error { return lookUpAPIServer(KubeDNSIP) }

// lookupCount gives each lookup a source port that has not been used for minutes. A random port is often one that
// conntrack still knows, and then leads to the same pod as before, whatever kube-proxy's rules say now.
var lookupCount atomic.Int64

func lookUpAPIServer(server string) error {
	const firstPort, ports = 12000, 18000 // below node ports and ephemeral ones
	source := &net.UDPAddr{Port: firstPort + int(lookupCount.Add(1)%ports)}
	client := dns.Client{Timeout: 2 * time.Second, Dialer: &net.Dialer{Timeout: 2 * time.Second, LocalAddr: source}}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion("kubernetes.default.svc.cluster.local.", dns.TypeA), server+":53")
	if err == nil && (len(reply.Answer) != 1 || dns.Field(reply.Answer[0], 1) != KubernetesIP) {
		return fmt.Errorf("wrong reply: %v", reply)
	}
	return err
}
