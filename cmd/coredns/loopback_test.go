package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// This file runs the real binary and its neighbours on loopback.

// freeAddress returns a loopback address with a port that nothing uses.
func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// serveDNS returns the address of a UDP server that sends what answer returns, or nothing for nil.
func serveDNS(t *testing.T, answer func(query *dns.Msg) *dns.Msg) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		if reply := answer(query); reply != nil {
			_ = w.WriteMsg(reply)
		}
	})}
	go func() { _ = server.ActivateAndServe() }() // until conn is closed
	return conn.LocalAddr().String()
}

// replyWith answers a query with one record, given without its name.
func replyWith(query *dns.Msg, record string) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	rr, _ := dns.NewRR(query.Question[0].Name + " " + record) // the tests' records are valid
	reply.Answer = []dns.RR{rr}
	return reply
}

// ask waits for longer than forward tries.
func ask(server, name string, qtype uint16) (*dns.Msg, error) {
	reply, _, err := (&dns.Client{Timeout: 30 * time.Second}).Exchange(new(dns.Msg).SetQuestion(name, qtype), server)
	return reply, err
}

// start runs CoreDNS until the test ends, and returns once it serves.
func start(t *testing.T, corefile string) {
	cmd := coredns(t, "-conf", write(t, corefile))
	output, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill := func() { _ = cmd.Process.Kill() }
	t.Cleanup(func() { kill(); _ = cmd.Wait() })
	defer time.AfterFunc(time.Minute, kill).Stop()

	var seen []string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "CoreDNS-") { // printed once the servers have started
			go func() { _, _ = io.Copy(io.Discard, output) }() // a full pipe would stop the server
			return
		}
		seen = append(seen, lines.Text())
	}
	t.Fatalf("did not start:\n%s\n%s", strings.Join(seen, "\n"), corefile)
}

// readiness returns the status of the ready plugin at an address.
func readiness(t *testing.T, address string) int {
	response, err := http.Get("http://" + address + "/ready")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func awaitReady(t *testing.T, address string) {
	for deadline := time.Now().Add(time.Minute); readiness(t, address) != http.StatusOK; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("CoreDNS does not become ready")
		}
	}
}
