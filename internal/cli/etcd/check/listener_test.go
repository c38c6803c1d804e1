package check

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/testing/certtest"
	"github.com/podptr/podptr/internal/testing/fixture"
)

// TestVerdictIsEtcds generates certificates and DNS records, and compares the command's verdict
// with what happens when such a member dials etcd's own peer listener and is dialled in turn.
func TestVerdictIsEtcds(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets a connection come from any loopback address")
	}
	const source, cases = "127.77.0.10", 400
	records := &zone{}
	server := records.serve(t)
	// etcd asks the default resolver, which this test has to itself: none here is parallel.
	defer func(r *net.Resolver) { net.DefaultResolver = r }(net.DefaultResolver)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server)
	}}

	ca := certtest.CA(t)
	random := rand.New(rand.NewPCG(1, 2))
	some := func(chance float64, values ...string) (chosen []string) {
		for _, i := range random.Perm(len(values)) {
			if random.Float64() < chance {
				chosen = append(chosen, values[i])
			}
		}
		return chosen
	}
	outcomes := map[string]int{}
	for i := range cases {
		sans := some(0.17, wildcard, name0, name1, "*.etcd.db.svc", "*.etcd", "*.db.svc.cluster.local", "*.ETCD.db.svc.cluster.local",
			"ETCD-0.etcd.db.svc.cluster.local", "*.etcd.db.svc.corp.example", "*.compute.internal", "etcd-*.etcd.db.svc.cluster.local",
			"lb.example.org", "localhost", source, "127.77.0.11")
		ptrs := some(0.3, name0, name1, "etcd-0.etcd.db.svc", "etcd-0.etcd", "a.b.compute.internal", "xetcd.db.svc.cluster.local", "lb.example.org")
		balancer := some(0.4, source, "127.77.0.11", "fd00::1")
		template := pki.Template("etcd", sans...)
		switch random.IntN(20) {
		case 0:
			template.NotAfter = time.Now().Add(-time.Hour)
		case 1:
			template.NotBefore = time.Now().Add(time.Hour)
		case 2:
			template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		case 3:
			template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
		case 4:
			template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageAny}
		case 5:
			template.ExtKeyUsage = nil
		}
		records.mu.Lock()
		records.ptrs = map[string][]string{source: ptrs}
		records.hosts = map[string][]string{name0: {source}, name1: {"127.77.0.11"}, "lb.example.org": balancer}
		records.mu.Unlock()

		t.Run(fmt.Sprint(i), func(t *testing.T) {
			cert := certtest.Sign(t, template, ca)
			w := newWorld(t)
			w.mount(cert)
			w.pods = []*corev1.Pod{fixture.WithAddrs(w.pods[0], source)}
			w.flags("--initial-advertise-peer-urls=https://" + name0 + ":2380")
			w.args = append(w.args, "--dns", server)
			r, _ := w.report()

			good := certtest.Sign(t, pki.Template("etcd", wildcard, source), ca)
			dials, isDialled := w.handshake(ca, cert, good, source), w.handshake(ca, good, cert, source)
			outcomes[fmt.Sprintf("dials: %t, is dialled: %t", dials == nil, isDialled == nil)]++
			if got := r.Members[0].Verdict; (got == "accepted") != (dials == nil && isDialled == nil) {
				t.Errorf("the verdict is %s, but dialling gives %v, and being dialled %v", got, dials, isDialled)
			}
			// The SAN column is about the check of the source address alone.
			unusable := len(r.Findings) > 0 && r.Findings[0].Code == "cert-unusable"
			if got := r.Members[0].SAN; len(sans) > 0 && !unusable && (got != "") != (dials == nil) {
				t.Errorf("the matching SAN is %q, but dialling gives %v", got, dials)
			}
			if t.Failed() {
				t.Logf("SANs %q, PTRs %q, lb.example.org %q, findings %+v", sans, ptrs, balancer, r.Findings)
			}
		})
	}
	t.Log(outcomes)
	if len(outcomes) != 4 {
		t.Error("the cases do not reach all four outcomes")
	}
}

// handshake connects from source, as etcd's client does, to etcd's peer listener.
func (w *world) handshake(ca, client, server *pki.KeyPair, source string) error {
	info := func(cert *pki.KeyPair) *transport.TLSInfo {
		return &transport.TLSInfo{CertFile: w.file(cert.CertPEM), KeyFile: w.file(cert.KeyPEM), TrustedCAFile: w.file(ca.CertPEM), ClientCertAuth: true}
	}
	listener, err := transport.NewListener("127.0.0.1:0", "https", info(server))
	if err != nil {
		w.t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write([]byte{1})
			_ = conn.Close()
		}
	}()
	config, err := info(client).ClientConfig()
	if err != nil {
		w.t.Fatal(err)
	}
	config.ServerName = name0
	conn, err := tls.DialWithDialer(&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}, "tcp", listener.Addr().String(), config)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.ReadFull(conn, make([]byte, 1))
	return err
}
