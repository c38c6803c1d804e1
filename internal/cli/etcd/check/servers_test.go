package check

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/podptr/podptr/internal/cli/etcd/pki"
)

// This file has what listens in a world's pods. It works on pipes, which testing/synctest can see through.

// A zone is a DNS server's records.
type zone struct {
	mu    sync.Mutex
	ptrs  map[string][]string // by address
	hosts map[string][]string // by name, without a trailing dot

	ignoresPTR bool
}

func (z *zone) ServeDNS(w dns.ResponseWriter, query *dns.Msg) { _ = w.WriteMsg(z.answer(query)) }

func (z *zone) answer(query *dns.Msg) *dns.Msg {
	z.mu.Lock()
	defer z.mu.Unlock()
	q, reply := query.Question[0], new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
	for addr, names := range z.ptrs {
		if reverse, _ := dns.ReverseAddr(addr); reverse == q.Name {
			for _, name := range names {
				reply.Answer = append(reply.Answer, &dns.PTR{Hdr: header, Ptr: name + "."})
			}
		}
	}
	addrs := z.hosts[strings.TrimSuffix(strings.ToLower(q.Name), ".")]
	for _, text := range addrs {
		switch addr := netip.MustParseAddr(text); {
		case addr.Is4() && q.Qtype == dns.TypeA:
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		case addr.Is6() && q.Qtype == dns.TypeAAAA:
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	if len(reply.Answer)+len(addrs) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	return reply
}

// serveConn answers three queries on conn.
func (z *zone) serveConn(conn net.Conn) {
	framed := &dns.Conn{Conn: conn}
	for range 3 {
		query, err := framed.ReadMsg()
		if err != nil {
			return
		}
		if !z.ignoresPTR || query.Question[0].Qtype != dns.TypePTR {
			_ = framed.WriteMsg(z.answer(query))
		}
	}
}

// serve returns the address of a TCP server for z, which closes a connection after three queries.
func (z *zone) serve(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	started := make(chan struct{})
	server := &dns.Server{Listener: listener, Handler: z, MaxTCPQueries: 3, NotifyStartedFunc: func() { close(started) }}
	go func() { _ = server.ActivateAndServe() }()
	<-started
	t.Cleanup(func() { _ = server.Shutdown() })
	return listener.Addr().String()
}

// serveMetrics answers as CoreDNS does, with podptr or without.
func serveMetrics(podptr bool) func(net.Conn) {
	return func(conn net.Conn) {
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err != nil {
			return
		}
		page := "HTTP/1.0 200 OK\r\n\r\n"
		if podptr {
			page += "coredns_plugin_enabled{name=\"podptr\"} 1\n"
			for _, gauge := range []string{"coredns_podptr_synced", "coredns_podptr_watch_healthy"} {
				page += fmt.Sprintf("# TYPE %s gauge\n%[1]s 1\n", gauge)
			}
		}
		_, _ = io.WriteString(conn, page)
	}
}

// serveTLS is a peer port with that certificate.
func serveTLS(cert *pki.KeyPair, auth tls.ClientAuthType) func(net.Conn) {
	return func(conn net.Conn) {
		pair := tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: cert.PrivateKey}
		_ = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: auth}).Handshake()
	}
}

// servePlainHTTP is a peer port without TLS.
func servePlainHTTP(conn net.Conn) {
	_, _ = conn.Read(make([]byte, 1<<14))
	_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
}
