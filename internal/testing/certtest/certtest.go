// Package certtest makes certificates for the tests of the check command.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// Cert is a certificate and its key.
type Cert struct {
	*x509.Certificate
	Key             *ecdsa.PrivateKey
	CertPEM, KeyPEM []byte
}

// Template returns a certificate that is valid now, for servers and clients. Each SAN is a DNS name
// or an IP address.
func Template(sans ...string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "etcd"},
		NotBefore:   time.Now().Add(-48 * time.Hour),
		NotAfter:    time.Now().Add(48 * time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, san := range sans {
		if ip := net.ParseIP(san); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, san)
		}
	}
	return template
}

// CA returns a self-signed authority.
func CA(tb testing.TB) *Cert {
	tb.Helper()
	template := Template()
	template.Subject.CommonName, template.IsCA, template.BasicConstraintsValid = "ca", true, true
	return Sign(tb, template, nil)
}

// New returns a self-signed certificate with the SANs.
func New(tb testing.TB, sans ...string) *Cert {
	tb.Helper()
	return Sign(tb, Template(sans...), nil)
}

// Sign issues template with a new key. With no parent it signs itself.
func Sign(tb testing.TB, template *x509.Certificate, parent *Cert) *Cert {
	tb.Helper()
	must := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	if parent == nil {
		parent = &Cert{Certificate: template, Key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Certificate, key.Public(), parent.Key)
	must(err)
	cert, err := x509.ParseCertificate(der)
	must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(err)
	return &Cert{
		Certificate: cert, Key: key,
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
}
