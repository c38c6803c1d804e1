package check

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/check/peer"
	"github.com/podptr/podptr/internal/cli/terminal"
	"github.com/podptr/podptr/internal/membership"
)

func (d *diagnosis) diagnoseCertificates(m *member) {
	d.diagnoseUsage(m, m.accepting, x509.ExtKeyUsageServerAuth)
	d.diagnoseUsage(m, m.dialling, x509.ExtKeyUsageClientAuth)
	if !peer.HasSANs(m.accepting.Certificate) {
		evidence := fmt.Sprintf("%s has only the Common Name %q", m.accepting.origin, m.accepting.Subject.CommonName)
		if m.accepting.IsCA {
			evidence += ", and is a CA: is it the right file?"
		}
		d.add(Finding{
			Code: codeNoSANs, Severity: severityError,
			Message: "The certificate has no SANs. Programs built with Go 1.15 or later ignore the Common Name, so no peer or client can verify a member.",
			Fix:     d.reissue("peer", m.peerHost, m),
		}, m, evidence)
		return
	}
	d.diagnoseNames(m)

	// Clients may be meant to come through another Service, so this is never an error.
	if m.serving != nil && !m.serving.Equal(m.accepting.Certificate) && m.clientHost != "" && m.serving.VerifyHostname(m.clientHost) != nil {
		d.add(Finding{
			Code: codeMemberNotCovered, Severity: severityWarning,
			Message: "The certificate for clients is not valid for a member's advertised name, so a client cannot fail over to that member.",
			Fix:     d.reissue("server", m.clientHost, m),
		}, m, m.serving.describe(), m.pod.Name+" advertises "+m.clientHost)
	}
}

func (d *diagnosis) diagnoseUsage(m *member, cert *certificate, usage x509.ExtKeyUsage) {
	for _, reason := range peer.Unusable(cert.Certificate, usage, d.now) {
		d.add(Finding{
			Code: codeCertUnusable, Severity: severityError,
			Message: "The certificate fails the TLS handshake, whatever its names.",
			Fix: "Reissue the peer certificate, valid from now, for both roles that a member has:\n" +
				"  extendedKeyUsage = serverAuth, clientAuth",
		}, m, cert.origin+" "+reason)
	}
}

// diagnoseNames covers both directions: the member's peers check its name when they dial it, and
// its address when it dials them.
func (d *diagnosis) diagnoseNames(m *member) {
	isMember := m.reason == membership.Member
	dialled := d.ownNames(m) // any of which may be in use
	if m.peerHost != "" {
		dialled = []string{m.peerHost}
	}
	reachable := slices.ContainsFunc(dialled, func(host string) bool { return m.accepting.VerifyHostname(host) == nil })
	if m.peerHost == "" && !reachable {
		// It may be dialled by address or, if it has no name of its own, in ways unknown.
		reachable = !isMember || len(m.addrs) > 0 && m.accepting.VerifyHostname(m.addrs[0].String()) == nil
	}
	// The certificate is to blame for a refusal if the right PTR would not cure it.
	_, matches := peer.MatchName(m.dialling.DNSNames, d.name(m))
	unmatched := m.refused() && !matches
	if reachable && !unmatched {
		return
	}

	f := Finding{Severity: severityError, Fix: d.reissue("peer", m.peerHost, m)}
	form, otherDomain := d.aliasForm(m), d.otherDomain(m)
	switch {
	case !matches && otherDomain != "":
		f.Code = codeWrongDomain
		f.Message = fmt.Sprintf("The certificate is for the cluster domain %s, but this cluster's is %s.", otherDomain, d.domain)
		d.add(f, m, m.dialling.describe())
	case unmatched && form != "":
		f.Code = codeShortWildcard
		f.Message = "The certificate's wildcard lacks the cluster domain. etcd compares it with the PTR, which is a full name, so it never matches."
		if reachable {
			f.Fix += fmt.Sprintf("\nOr keep the certificate, and add this line to the podptr block of the Corefile:\n  alias %s %s/%s",
				form, d.service.Namespace, d.subdomain(m))
		}
		d.add(f, m, m.dialling.describe(), m.pod.Name+" is "+d.name(m))
	case !reachable:
		f.Code = codeMemberNotCovered
		f.Message = "The certificate is not valid for a member's own name, so peers cannot dial it and clients cannot fail over to it."
		d.add(f, m, m.accepting.describe(), m.pod.Name+" is dialled as "+cmp.Or(m.peerHost, d.name(m)))
	case isMember:
		f.Code = codeMemberNotCovered
		f.Message = "No SAN matches a member's full name, which etcd compares letter for letter, or resolves to its address."
		d.add(f, m, m.dialling.describe(), m.pod.Name+" is "+d.name(m))
	}
}

// aliasForm returns the argument of the alias that would make a wildcard match, or "".
func (d *diagnosis) aliasForm(m *member) string {
	wildcards := slices.DeleteFunc(slices.Clone(m.dialling.DNSNames), func(san string) bool { return !peer.IsWildcard(san) })
	for i, name := range d.shortNames(m) {
		if _, ok := peer.MatchName(wildcards, name); ok {
			return string(membership.AliasForms[i])
		}
	}
	return ""
}

// otherDomain returns a cluster domain in which the certificate would match, or "".
func (d *diagnosis) otherDomain(m *member) string {
	for _, domain := range d.domainsOf(m.dialling.DNSNames...) {
		if _, ok := peer.MatchName(m.dialling.DNSNames, d.shortNames(m)[0]+"."+domain); ok && domain != d.domain {
			return domain
		}
	}
	return ""
}

// reissue gives the SANs to add: the wildcard that PTRs match and, if the member is dialled by
// another name, one for that.
func (d *diagnosis) reissue(kind, host string, m *member) string {
	sans := []string{"*." + d.zone(m)}
	switch {
	case host == "" || host == d.name(m):
	case slices.Contains(d.shortNames(m), host):
		_, parent, _ := strings.Cut(host, ".")
		sans = append(sans, "*."+parent)
	default:
		sans = append(sans, terminal.Escape(host))
	}
	return fmt.Sprintf("Reissue the %s certificate with these among its SANs, and restart the members:\n  %s", kind, strings.Join(sans, "\n  "))
}
