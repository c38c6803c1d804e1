// Command demo shows etcd's peer listener refusing a new member without podptr and accepting it
// with podptr. Its argument is the CoreDNS binary. It exits 1 if either outcome differs.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"
)

const (
	wildcard   = "*.etcd.demo.svc.cluster.local"
	seedAddr   = "127.44.0.2"
	joinerAddr = "127.44.0.3"
	// kubeletDelay is about how long a kubelet takes to report the address of a running pod.
	kubeletDelay = 800 * time.Millisecond
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo COREDNS-BINARY")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo failed:", err)
		os.Exit(1)
	}
}

func run(binary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "podptr-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Println("CoreDNS and etcd's peer listener are real; the Kubernetes API server is an in-process stand-in.")
	fmt.Printf("etcd-1 (%s) dials etcd-0 with a certificate for only %s.\n", joinerAddr, wildcard)
	fmt.Printf("As with a kubelet, its address reaches the API %s after its first packet.\n", kubeletDelay)

	fmt.Println("\nWithout podptr:")
	refusal, err := join(ctx, binary, dir, "")
	if err != nil {
		return err
	}
	if !strings.Contains(refusal, "does not match any of DNSNames") {
		return errors.New("etcd should have refused the member's name without podptr")
	}

	fmt.Println("\nWith podptr:")
	if refusal, err = join(ctx, binary, dir, "podptr"); err != nil {
		return err
	}
	if refusal != "" {
		return errors.New("etcd should have accepted the member with podptr")
	}
	return nil
}

// join plays one first start, and returns etcd's reason if it refuses the member.
func join(ctx context.Context, binary, dir, stanza string) (refusal string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	service := fixture.Headless("demo", "etcd")
	seed, joiner := fixture.Member("demo", "etcd", "etcd-0", seedAddr), fixture.Member("demo", "etcd", "etcd-1")
	api := fakeapi.New(fixture.Namespace("demo"), service, seed, joiner, fixture.Slice(service, seed))
	server := httptest.NewServer(api)
	defer server.Close()

	resolver, stopDNS, err := startCoreDNS(ctx, binary, dir, server.URL, stanza)
	if err != nil {
		return "", err
	}
	defer stopDNS()
	etcd, err := listenAsEtcd(dir, resolver)
	if err != nil {
		return "", err
	}
	defer etcd.listener.Close()

	start := time.Now()
	defer time.AfterFunc(kubeletDelay, func() {
		running := fixture.WithAddrs(joiner, joinerAddr)
		api.Apply(running, fixture.Slice(service, seed, running))
	}).Stop()
	if refusal, err = etcd.dialFrom(ctx, joinerAddr); err != nil {
		return "", err
	}
	took := time.Since(start).Round(time.Millisecond)
	if refusal != "" {
		// The resolver's own error follows, and names the host's name server, which was not asked.
		refusal, _, _ = strings.Cut(refusal, " (lookup ")
		fmt.Printf("  REFUSED after %s: %s\n", took, refusal)
		return refusal, nil
	}
	names, err := resolver.LookupAddr(ctx, joinerAddr)
	fmt.Printf("  ACCEPTED after %s: the PTR query waited, and got %s\n", took, strings.Join(names, " "))
	return "", err
}
