package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// corefile is the part of kubeadm's that matters here. It forwards nothing, so no query leaves the machine.
const corefile = `.:%d {
    bind 127.0.0.1
    ready %s
    %s
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        endpoint %s
        ttl 30
    }
    cache 30
}
`

// startCoreDNS returns a resolver that asks the new server from the seed member's address.
func startCoreDNS(ctx context.Context, binary, dir, apiURL, stanza string) (resolver *net.Resolver, stop func(), err error) {
	addrs, err := freeAddrs(2)
	if err != nil {
		return nil, nil, err
	}
	dnsAddr, readyAddr := addrs[0], addrs[1]
	path := filepath.Join(dir, "Corefile")
	if err := os.WriteFile(path, fmt.Appendf(nil, corefile, dnsAddr.Port, readyAddr, stanza, apiURL), 0o600); err != nil {
		return nil, nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, "-conf", path) //nolint:gosec // the user names the binary
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, nil, err
	}
	exited := make(chan *os.ProcessState, 1)
	go func() {
		_ = cmd.Wait() // the state says it all
		exited <- cmd.ProcessState
	}()
	stop = func() { cancel(); <-exited }

	resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(seedAddr)}}).DialContext(ctx, "udp", dnsAddr.String())
	}}
	for {
		if _, err := resolver.LookupAddr(ctx, seedAddr); err == nil && isReady(readyAddr) {
			return resolver, stop, nil
		}
		select {
		case state := <-exited:
			cancel()
			return nil, nil, fmt.Errorf("CoreDNS did not become ready (%s):\n%s", state, &output)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func isReady(addr net.Addr) bool {
	resp, err := (&http.Client{Timeout: time.Second}).Get("http://" + addr.String() + "/ready")
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

func freeAddrs(n int) ([]*net.TCPAddr, error) {
	addrs := make([]*net.TCPAddr, n)
	for i := range addrs {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs[i] = l.Addr().(*net.TCPAddr)
	}
	return addrs, nil
}
