package check

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/check/etcdpod"
	"github.com/podptr/podptr/internal/cli/check/peer"
)

var (
	fixUsage = do("Reissue the peer certificate, valid from now, for both roles that a member has:", "extendedKeyUsage = serverAuth, clientAuth")
	fixTrust = do("Reissue the peer certificate from a CA in --peer-trusted-ca-file, with any intermediates after it, or add its CA to that file. " +
		"Then restart the members: etcd reads the CAs only when it starts.")
)

func (d *diagnosis) diagnoseCertificates(m *member) {
	for _, cause := range m.unloadable {
		d.add(newFault(codeCertUnusable, d.errorUnlessWorking(), "etcd cannot load a certificate file, and does not start with it.",
			do("Store plain PEM, encoded in base64 just once in a Secret's manifest: first the member's certificate, then any intermediates. "+
				"The key must be that certificate's.")), m, cause)
	}
	if m.accepting == nil {
		return
	}
	d.diagnoseRole(m, m.accepting, x509.ExtKeyUsageServerAuth)
	if m.security != etcdpod.ServerTLS {
		d.diagnoseRole(m, m.dialling, x509.ExtKeyUsageClientAuth)
	}
	d.diagnoseNames(m)
}

// diagnoseRole judges the certificate that m presents as a server or as a client, whatever its names.
func (d *diagnosis) diagnoseRole(m *member, cert *certificate, usage x509.ExtKeyUsage) {
	if cert.namesOnly {
		return
	}
	for _, reason := range peer.Unusable(cert.Certificate, usage, d.now) {
		d.add(newFault(codeCertUnusable, severityError, "The certificate fails the TLS handshake, whatever its names.", fixUsage), m, cert.origin+" "+reason)
	}
	for _, verifier := range d.members {
		d.diagnoseChain(m, cert, usage, verifier.trusted)
		d.diagnoseAllowed(m, cert, verifier)
	}
}

func (d *diagnosis) diagnoseChain(m *member, cert *certificate, usage x509.ExtKeyUsage, trusted *authorities) {
	if trusted == nil {
		return
	}
	err := peer.VerifyChain(cert.Certificate, cert.intermediates, trusted.certs, usage, d.now)
	if err == nil {
		return
	}
	// Running members may still have an earlier CA in memory.
	f := newFault(codeUntrusted, d.errorUnlessWorking(), "The certificate does not lead to a CA that the members trust.", fixTrust)
	if cert == d.given.cert {
		f = newFault(codeUntrusted, severityWarning, "The given certificate, without any intermediates, does not lead to a CA that the members trust now.", fixTrust)
	}
	var cas []string
	for _, ca := range trusted.certs[:min(len(trusted.certs), 3)] { // the file may be a system's whole bundle
		cas = append(cas, ca.Subject.String())
	}
	d.add(f, m, fmt.Sprintf("%s is issued by %s", cert.origin, cert.Issuer),
		fmt.Sprintf("%s holds %s: %s", trusted.origin, plural(len(trusted.certs), "CA"), strings.Join(cas, "; ")), err.Error())
}

// diagnoseAllowed applies the verifier's lists of who may be a peer, which hold in both directions.
func (d *diagnosis) diagnoseAllowed(m *member, cert *certificate, verifier *member) {
	const reason = "The members admit only certificates with certain names, and this one has none of them."
	cn := cert.Subject.CommonName
	if allowed := verifier.etcd.List("peer-cert-allowed-cn"); allowed != nil && !slices.Contains(allowed, cn) {
		d.add(newFault(codeCertNotAllowed, severityError, reason,
			do("Reissue the peer certificate with an allowed Common Name, or give every member:", "--peer-cert-allowed-cn="+strings.Join(d.commonNames(), ","))),
			m, fmt.Sprintf("%s has the Common Name %q", cert.origin, cn), "--peer-cert-allowed-cn is "+strings.Join(allowed, ","))
	}
	allowed := verifier.etcd.List("peer-cert-allowed-hostname")
	if allowed != nil && !slices.ContainsFunc(allowed, cert.covers) {
		d.add(newFault(codeCertNotAllowed, severityError, reason, do("Add this to the peer certificate's SANs, and restart the members:", allowed[0])),
			m, cert.describe(), "--peer-cert-allowed-hostname is "+strings.Join(allowed, ","))
	}
}

// commonNames returns those of all the members' peer certificates.
func (d *diagnosis) commonNames() []string {
	var names []string
	for _, m := range d.members {
		if m.accepting != nil {
			names = appendNew(names, m.accepting.Subject.CommonName, m.dialling.Subject.CommonName)
		}
	}
	return names
}
