package evidence

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
)

// A Certificate knows where it came from.
type Certificate struct {
	*x509.Certificate
	Intermediates []*x509.Certificate
	Origin        string
	// NamesOnly is set for one that is known only from a refusal in a log, which lists its DNS names.
	NamesOnly bool
}

func fromChain(chain []*x509.Certificate, origin string) *Certificate {
	return &Certificate{Certificate: chain[0], Intermediates: chain[1:], Origin: origin}
}

// String names the certificate and its SANs, as evidence.
func (c *Certificate) String() string {
	sans := slices.Clone(c.DNSNames)
	for _, ip := range c.IPAddresses {
		sans = append(sans, ip.String())
	}
	return fmt.Sprintf("%s has the SANs %s", c.Origin, strings.Join(sans, ", "))
}

// Covers reports whether a TLS client that dials host accepts the certificate's names.
func (c *Certificate) Covers(host string) bool { return c.VerifyHostname(host) == nil }

// Authorities is the content of --peer-trusted-ca-file.
type Authorities struct {
	Certs  []*x509.Certificate
	Origin string
}

// findCertificates gives each member the certificate from the command line, or else the one that
// it serves, the one that it mounts, or the one that its peers logged as refused.
func (g *gatherer) findCertificates(ctx context.Context) {
	for _, m := range g.Members {
		// A given certificate may be meant for the day when mutual TLS is turned on. Only mutual TLS refuses an address.
		if g.Given.Cert != nil && !m.MayHaveCertificate() {
			g.note("Peers do not use mutual TLS yet. %s is judged as if they did.", g.Given.Cert.Origin)
			m.Security = etcdpod.MutualTLS
		} else if m.Security == etcdpod.UnknownSecurity && (g.Given.Cert != nil || len(g.Refusals) > 0) {
			m.Security = etcdpod.MutualTLS
		}
		if !m.MayHaveCertificate() {
			continue
		}
		unknown := g.findOwnCertificates(ctx, m)
		if given := g.Given.Cert; given != nil {
			// The member's own copy of the same certificate has the intermediates too.
			if m.Accepting == nil || !m.Accepting.Equal(given.Certificate) {
				m.Accepting = given
			}
			m.Dialling, m.Serving, m.Unloadable = m.Accepting, nil, nil
		} else {
			g.useLoggedNames(m)
		}
		switch {
		case m.Accepting != nil:
			g.note("Peer certificate: %s.", m.Accepting.Origin)
			g.note("Peer certificate: %s.", m.Dialling.Origin)
		case len(m.Unloadable) == 0:
			g.note("The peer certificate is unknown, and is not judged: %v. Give one with --cert or --secret.", unknown)
		}
	}
}

// findOwnCertificates sets those of m, and returns why its mounted peer certificate is unknown, if it is.
func (g *gatherer) findOwnCertificates(ctx context.Context, m *Member) error {
	mounted, err := g.loadCertificate(ctx, m, "peer-cert-file", "peer-key-file")
	m.Accepting = mounted
	if m.served != nil && (mounted == nil || !mounted.Equal(m.served[0])) {
		m.Accepting = fromChain(m.served, "the certificate on the peer port")
		if m.Mounted = mounted; mounted != nil {
			g.note("%s does not serve %s, or not yet. What it serves is judged.", m.Pod.Name, mounted.Origin)
		}
	}
	m.Dialling = m.Accepting
	if m.Accepting != nil && m.Etcd.Setting("peer-client-cert-file") != "" {
		if m.Dialling, err = g.loadCertificate(ctx, m, "peer-client-cert-file", "peer-client-key-file"); err != nil {
			m.Accepting = nil
		}
	}
	m.Serving, _ = g.loadCertificate(ctx, m, "cert-file", "key-file") // peers do not see it, so the check stands without it

	if content, origin, caErr := m.Etcd.File(ctx, g.objects, "peer-trusted-ca-file"); caErr != nil {
		if m.Accepting != nil {
			g.note("The chain to the CA was not verified: %v.", caErr)
		}
	} else if certs, caErr := loadCAs(content); caErr != nil {
		m.Unloadable = append(m.Unloadable, fmt.Sprintf("%s: %v", origin, caErr))
	} else {
		m.Trusted = &Authorities{certs, origin}
	}
	return err
}

// loadCertificate reads a mounted certificate as etcd does, and records it in m if etcd could not.
func (g *gatherer) loadCertificate(ctx context.Context, m *Member, certFlag, keyFlag string) (*Certificate, error) {
	content, origin, err := m.Etcd.File(ctx, g.objects, certFlag)
	if err != nil {
		return nil, err
	}
	key, _, _ := m.Etcd.File(ctx, g.objects, keyFlag) // nil if it comes from elsewhere
	chain, err := loadChain(content, key)
	if err != nil {
		m.Unloadable = append(m.Unloadable, fmt.Sprintf("%s: %v", origin, err))
		return nil, err
	}
	return fromChain(chain, origin), nil
}

// useLoggedNames takes the SANs that a refusal of m lists, where no certificate was found, or
// where m is being refused with another than the one found.
func (g *gatherer) useLoggedNames(m *Member) {
	for _, r := range g.Refusals {
		// The settings name the certificate for dialling, if they are known. A refusal with other
		// SANs is then from before it was replaced.
		differs := m.Dialling == nil || !m.Etcd.Transparent() && !slices.Equal(m.Dialling.DNSNames, r.DNSNames)
		if differs && (r.When == Ongoing || r.When == Unconfirmed && m.Accepting == nil) && len(r.DNSNames) > 0 && g.MemberAt(r.Addr) == m {
			m.Dialling = &Certificate{Certificate: &x509.Certificate{DNSNames: r.DNSNames}, Origin: "the certificate in the log", NamesOnly: true}
			m.Accepting = cmp.Or(m.Accepting, m.Dialling)
			return
		}
	}
}
