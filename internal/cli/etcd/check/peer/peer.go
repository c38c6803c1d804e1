// Package peer decides what etcd makes of a peer's certificate. It follows checkCertSAN in
// go.etcd.io/etcd/client/pkg/v3/transport, which has not changed since etcd 3.2.5.
package peer

import (
	"crypto/x509"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Match returns the SAN by which etcd accepts a connection from addr, whose PTRs are ptrs. The
// function resolve gives a name's addresses, as the accepting member would find them. A certificate
// without SANs is accepted with an empty one.
func Match(cert *x509.Certificate, addr netip.Addr, ptrs []string, resolve func(name string) []netip.Addr) (san string, ok bool) {
	if !HasSANs(cert) {
		return "", true
	}
	if cert.VerifyHostname(addr.String()) == nil {
		return addr.String(), true
	}
	for _, ptr := range ptrs {
		if san, ok := MatchName(cert.DNSNames, ptr); ok {
			return san, true
		}
	}
	for _, san := range cert.DNSNames {
		if !IsWildcard(san) && slices.Contains(resolve(san), addr) {
			return san, true
		}
	}
	return "", false
}

// MatchName returns the SAN that matches a PTR. Unlike in TLS, letter case counts and a wildcard
// stands for any number of labels.
func MatchName(sans []string, ptr string) (san string, ok bool) {
	ptr = strings.TrimSuffix(ptr, ".")
	for _, san := range sans {
		if IsWildcard(san) && strings.HasSuffix(ptr, san[1:]) || san == ptr {
			return san, true
		}
	}
	return "", false
}

// IsWildcard reports whether a SAN can pass only by a PTR.
func IsWildcard(san string) bool { return strings.HasPrefix(san, "*.") }

// HasSANs reports whether cert names any host.
func HasSANs(cert *x509.Certificate) bool { return len(cert.DNSNames)+len(cert.IPAddresses) > 0 }

// Unusable returns the reasons why a TLS handshake at the given time would fail, whatever the
// names, with cert in the role of usage: server or client authentication.
func Unusable(cert *x509.Certificate, usage x509.ExtKeyUsage, now time.Time) []string {
	var reasons []string
	switch {
	case now.After(cert.NotAfter):
		reasons = append(reasons, "expired on "+cert.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		reasons = append(reasons, "is not valid until "+cert.NotBefore.UTC().Format(time.RFC3339))
	}
	if !allows(cert, usage) {
		name := "serverAuth"
		if usage == x509.ExtKeyUsageClientAuth {
			name = "clientAuth"
		}
		reasons = append(reasons, "lacks the extended key usage "+name)
	}
	return reasons
}

func allows(cert *x509.Certificate, usage x509.ExtKeyUsage) bool {
	restricted := len(cert.ExtKeyUsage)+len(cert.UnknownExtKeyUsage) > 0
	return !restricted || slices.Contains(cert.ExtKeyUsage, usage) || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny)
}
