package peer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
)

// ProbeServerName marks, in etcd's log, the connection that Probe leaves there as rejected.
const ProbeServerName = "podptr-check.invalid"

// A Port is what a member's peer port shows to a stranger.
type Port struct {
	// Chain is the certificate that it serves, and then the intermediates. It is nil for plain HTTP.
	Chain []*x509.Certificate
	// WantsClientCert is set if it asks the dialler for a certificate.
	WantsClientCert bool
}

// Probe begins a TLS handshake on conn, and presents no certificate.
func Probe(ctx context.Context, conn net.Conn) (Port, error) {
	var port Port
	err := tls.Client(conn, &tls.Config{
		ServerName:         ProbeServerName,
		InsecureSkipVerify: true, //nolint:gosec // the certificate is what we came for, and nothing is sent
		VerifyConnection: func(state tls.ConnectionState) error {
			port.Chain = state.PeerCertificates
			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			port.WantsClientCert = true
			return new(tls.Certificate), nil
		},
	}).HandshakeContext(ctx)

	var notTLS tls.RecordHeaderError
	isHTTP := errors.As(err, &notTLS) && string(notTLS.RecordHeader[:]) == "HTTP/"
	// Before TLS 1.3 the handshake fails for want of our certificate, after it has shown all.
	if isHTTP || port.WantsClientCert {
		return port, nil
	}
	return port, err
}

// IsAutoTLS reports whether the port serves a certificate that etcd made for itself.
func (p Port) IsAutoTLS() bool {
	return len(p.Chain) == 1 && !p.WantsClientCert &&
		slices.Equal(p.Chain[0].RawIssuer, p.Chain[0].RawSubject) && p.Chain[0].Subject.String() == "O=etcd"
}
