package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.uber.org/zap"
)

// peerListener is the listener on which etcd checks its peers.
type peerListener struct {
	listener net.Listener
	client   *tls.Config
	verdicts chan string // etcd's reason for a refusal, or "" for an accepted peer
}

func listenAsEtcd(dir string, resolver *net.Resolver) (*peerListener, error) {
	// One self-signed certificate serves as both members' and as their authority.
	info, err := transport.SelfCert(zap.NewNop(), dir, []string{wildcard + ":0"}, 1, x509.ExtKeyUsageClientAuth)
	if err != nil {
		return nil, err
	}
	info.TrustedCAFile, info.ClientCertAuth = info.CertFile, true
	info.ServerName = strings.Replace(wildcard, "*", "etcd-0", 1)

	p := &peerListener{verdicts: make(chan string, 1)}
	info.HandshakeFailure = func(_ *tls.Conn, err error) { p.verdicts <- err.Error() }
	if p.client, err = info.ClientConfig(); err != nil {
		return nil, err
	}
	net.DefaultResolver = resolver // etcd has no setting for it
	if p.listener, err = transport.NewListener(seedAddr+":0", "https", &info); err != nil {
		return nil, err
	}
	go func() {
		if conn, err := p.listener.Accept(); err == nil {
			conn.Close()
			p.verdicts <- ""
		}
	}()
	return p, nil
}

// dialFrom connects over mutual TLS and returns the verdict, which comes after the handshake.
func (p *peerListener) dialFrom(ctx context.Context, addr string) (string, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(addr)}}, Config: p.client}
	conn, err := dialer.DialContext(ctx, "tcp", p.listener.Addr().String())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	select {
	case verdict := <-p.verdicts:
		return verdict, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
