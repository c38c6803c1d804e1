// Package pki issues short-lived certificates from a throwaway authority, for tests.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// KeyPair is a certificate and its private key.
type KeyPair struct {
	*x509.Certificate
	PrivateKey      *ecdsa.PrivateKey
	CertPEM, KeyPEM []byte
}

// Template describes a certificate for servers and clients. Each SAN is a DNS name or an IP
// address. It is valid for a day either side of now, so that no clock is too far off.
func Template(commonName string, sans ...string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		NotBefore:   time.Now().Add(-24 * time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
		KeyUsage:    x509.KeyUsageDigitalSignature,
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

// NewCA returns a self-signed authority.
func NewCA(commonName string) (*KeyPair, error) {
	template := Template(commonName)
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageCertSign, nil
	return Sign(template, nil)
}

// Sign issues template with a new key. With a nil issuer the certificate signs itself.
func Sign(template *x509.Certificate, issuer *KeyPair) (*KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &KeyPair{Certificate: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(certDER)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return &KeyPair{
		Certificate: cert, PrivateKey: key,
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

// Issue has the authority ca sign a Template.
func (ca *KeyPair) Issue(commonName string, sans ...string) (*KeyPair, error) {
	return Sign(Template(commonName, sans...), ca)
}

// SecretData is Issue in the form of a Secret's data: ca.crt, tls.crt and tls.key.
func (ca *KeyPair) SecretData(commonName string, sans ...string) (map[string][]byte, error) {
	pair, err := ca.Issue(commonName, sans...)
	if err != nil {
		return nil, err
	}
	return map[string][]byte{"ca.crt": ca.CertPEM, "tls.crt": pair.CertPEM, "tls.key": pair.KeyPEM}, nil
}
