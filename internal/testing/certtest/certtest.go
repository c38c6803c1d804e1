// Package certtest is package pki for tests: an error ends the test.
package certtest

import (
	"crypto/x509"
	"testing"

	"github.com/podptr/podptr/internal/cli/etcd/pki"
)

// CA returns a self-signed authority.
func CA(tb testing.TB) *pki.KeyPair {
	tb.Helper()
	ca, err := pki.NewCA("ca")
	if err != nil {
		tb.Fatal(err)
	}
	return ca
}

// New returns a self-signed certificate with the Common Name "etcd" and the SANs.
func New(tb testing.TB, sans ...string) *pki.KeyPair {
	tb.Helper()
	return Sign(tb, pki.Template("etcd", sans...), nil)
}

// Sign issues template with a new key. With a nil issuer the certificate signs itself.
func Sign(tb testing.TB, template *x509.Certificate, issuer *pki.KeyPair) *pki.KeyPair {
	tb.Helper()
	pair, err := pki.Sign(template, issuer)
	if err != nil {
		tb.Fatal(err)
	}
	return pair
}
