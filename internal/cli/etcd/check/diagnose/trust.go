package diagnose

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdpod"
	"github.com/podptr/podptr/internal/cli/etcd/check/peer"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// This file has the rules about a certificate that hold whatever its SANs are.

var (
	fixUsage = say("Reissue the peer certificate, valid from now, for both roles that a member has: with extendedKeyUsage = serverAuth, clientAuth.")
	fixTrust = say("Reissue the peer certificate from a CA in --peer-trusted-ca-file, with any intermediates after it, or add its CA to that file. " +
		"Then restart the members: etcd reads the CAs only when it starts.")
)

func unloadableFiles(_ etcd, m *member) []fault {
	if len(m.Unloadable) == 0 {
		return nil
	}
	return []fault{{code: codeCertUnusable, proof: likely, reasons: lines{"etcd cannot load a certificate file, and does not start with it."}, evidence: m.Unloadable,
		fix: steps{say("Store plain PEM, encoded in base64 just once in a Secret's manifest: first the member's certificate, then any intermediates. " +
			"The key must be that certificate's.")}}}
}

// eachRole applies a rule to the certificates that members present as servers and as clients.
func eachRole(find func(etcd, *evidence.Certificate, x509.ExtKeyUsage) []fault) rule {
	return eachMember(func(e etcd, m *member) (faults []fault) {
		if m.Accepting != nil && !m.Accepting.NamesOnly {
			faults = find(e, m.Accepting, x509.ExtKeyUsageServerAuth)
		}
		if m.Accepting != nil && !m.Dialling.NamesOnly && m.Security != etcdpod.ServerTLS {
			for _, f := range find(e, m.Dialling, x509.ExtKeyUsageClientAuth) {
				f.proof = min(f.proof, proofFor(e, m)) // unread settings may name another for this role
				faults = append(faults, f)
			}
		}
		return faults
	})
}

func unusableCertificate(e etcd, cert *evidence.Certificate, usage x509.ExtKeyUsage) (faults []fault) {
	for _, reason := range peer.Unusable(cert.Certificate, usage, e.Now) {
		faults = append(faults, fault{code: codeCertUnusable, proof: certain, evidence: lines{cert.Origin + " " + reason}, fix: steps{fixUsage}})
	}
	return faults
}

// certificateNotAllowed applies each member's lists of who may be a peer, which hold in both directions.
// The fix changes the certificate, because the lists may also admit peers that are no pods.
func certificateNotAllowed(e etcd, cert *evidence.Certificate, _ x509.ExtKeyUsage) (faults []fault) {
	for _, verifier := range e.Members {
		cn := cert.Subject.CommonName
		if allowed := verifier.Etcd.List("peer-cert-allowed-cn"); allowed != nil && !slices.Contains(allowed, cn) {
			faults = append(faults, fault{code: codeCertNotAllowed, proof: certain, fix: steps{remedy.SetCommonName.Step().With(allowed[0])},
				evidence: lines{fmt.Sprintf("%s has the Common Name %q", cert.Origin, cn), "--peer-cert-allowed-cn is " + strings.Join(allowed, ",")}})
		}
		if allowed := verifier.Etcd.List("peer-cert-allowed-hostname"); allowed != nil && !slices.ContainsFunc(allowed, cert.Covers) {
			faults = append(faults, fault{code: codeCertNotAllowed, proof: certain,
				evidence: lines{cert.String(), "--peer-cert-allowed-hostname is " + strings.Join(allowed, ",")},
				fix:      steps{remedy.Reissue.Step("peer").With(allowed[0])}})
		}
	}
	return faults
}
