package check

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/check/etcdpod"
	"github.com/podptr/podptr/internal/cli/check/peer"
)

// A certificate knows where it came from.
type certificate struct {
	*x509.Certificate
	intermediates []*x509.Certificate
	origin        string
	// namesOnly is set for one that is known only from a refusal in a log, which lists its DNS names.
	namesOnly bool
}

func fromChain(chain []*x509.Certificate, origin string) *certificate {
	return &certificate{Certificate: chain[0], intermediates: chain[1:], origin: origin}
}

// describe names the certificate and its SANs, as evidence.
func (c *certificate) describe() string {
	sans := slices.Clone(c.DNSNames)
	for _, ip := range c.IPAddresses {
		sans = append(sans, ip.String())
	}
	return fmt.Sprintf("%s has the SANs %s", c.origin, strings.Join(sans, ", "))
}

// covers reports whether a TLS client that dials host accepts the certificate's names.
func (c *certificate) covers(host string) bool { return c.VerifyHostname(host) == nil }

// authorities is the content of --peer-trusted-ca-file.
type authorities struct {
	certs  []*x509.Certificate
	origin string
}

// findCertificates gives each member the certificate from the command line, or else the one that
// it serves, the one that it mounts, or the one that its peers logged as refused.
func (in *inquiry) findCertificates(ctx context.Context, probes []probe) {
	for i, m := range in.members {
		if probes[i].err == nil {
			m.security = probes[i].security()
		}
		// A given certificate is on trial, perhaps for the day when mutual TLS is turned on.
		if in.given.cert != nil && !m.verifiesCertificates() {
			in.note("Peers do not use mutual TLS yet. %s is judged as if they did.", in.given.cert.origin)
			m.security = etcdpod.MutualTLS
		}
		if !m.verifiesCertificates() {
			continue
		}
		unknown := in.findOwnCertificates(ctx, m, probes[i].Chain)
		if given := in.given.cert; given != nil {
			// The member's own copy of the same certificate has the intermediates too.
			if m.accepting == nil || !m.accepting.Equal(given.Certificate) {
				m.accepting = given
			}
			m.dialling, m.serving, m.unloadable = m.accepting, nil, nil
		} else {
			in.useLoggedNames(m)
		}
		switch {
		case m.accepting != nil:
			in.note("Peer certificate: %s.", m.accepting.origin)
			in.note("Peer certificate: %s.", m.dialling.origin)
		case len(m.unloadable) == 0:
			in.note("Checking DNS alone, without a certificate: %v. Give one with --cert or --secret.", unknown)
		}
	}
}

// findOwnCertificates sets those of m, and returns why its mounted peer certificate is unknown, if it is.
func (in *inquiry) findOwnCertificates(ctx context.Context, m *member, served []*x509.Certificate) error {
	mounted, err := m.loadCertificate(ctx, "peer-cert-file", "peer-key-file")
	m.accepting = mounted
	if served != nil && (mounted == nil || !mounted.Equal(served[0])) {
		m.accepting = fromChain(served, "the certificate on the peer port")
		if mounted != nil {
			in.note("%s does not serve %s, or not yet. What it serves is judged.", m.pod.Name, mounted.origin)
		}
	}
	m.dialling = m.accepting
	if m.accepting != nil && m.etcd.Setting("peer-client-cert-file") != "" {
		if m.dialling, err = m.loadCertificate(ctx, "peer-client-cert-file", "peer-client-key-file"); err != nil {
			m.accepting = nil
		}
	}
	m.serving, _ = m.loadCertificate(ctx, "cert-file", "key-file") // peers do not see it, so the check stands without it

	if content, origin, caErr := m.etcd.File(ctx, "peer-trusted-ca-file"); caErr != nil {
		if m.accepting != nil {
			in.note("The chain to the CA was not verified: %v.", caErr)
		}
	} else if certs, caErr := peer.LoadCAs(content); caErr != nil {
		m.unloadable = append(m.unloadable, fmt.Sprintf("%s: %v", origin, caErr))
	} else {
		m.trusted = &authorities{certs, origin}
	}
	return err
}

// loadCertificate reads a mounted certificate as etcd does, and records it in m if etcd could not.
func (m *member) loadCertificate(ctx context.Context, certFlag, keyFlag string) (*certificate, error) {
	content, origin, err := m.etcd.File(ctx, certFlag)
	if err != nil {
		return nil, err
	}
	key, _, _ := m.etcd.File(ctx, keyFlag) // nil if it comes from elsewhere
	chain, err := peer.LoadChain(content, key)
	if err != nil {
		m.unloadable = append(m.unloadable, fmt.Sprintf("%s: %v", origin, err))
		return nil, err
	}
	return fromChain(chain, origin), nil
}

// useLoggedNames takes the SANs that a refusal of m lists, where no certificate was found, or
// where m is being refused with another than the one found.
func (in *inquiry) useLoggedNames(m *member) {
	refusals := in.current.refusals
	if m.accepting == nil {
		refusals = slices.Concat(refusals, in.unconfirmed.refusals)
	}
	for _, r := range refusals {
		// The settings name the certificate for dialling, if they are known. A refusal with other
		// SANs is then from before it was replaced.
		differs := m.dialling == nil || !m.etcd.Transparent() && !slices.Equal(m.dialling.DNSNames, r.DNSNames)
		if differs && len(r.DNSNames) > 0 && in.memberAt(r.Addr) == m {
			m.dialling = &certificate{Certificate: &x509.Certificate{DNSNames: r.DNSNames}, origin: "the certificate in the log", namesOnly: true}
			m.accepting = cmp.Or(m.accepting, m.dialling)
			return
		}
	}
}
