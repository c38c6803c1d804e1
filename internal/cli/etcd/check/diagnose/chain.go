package diagnose

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/etcd/check/peer"
)

// This file has the rules about the chain from a peer certificate to the CAs of each member that verifies it.

const thenReissue = ", reissue the peer certificate from the new one, and restart the members."

// defects has the reason and the fix for each, with a %s for the subject of the certificate that has it.
var defects = map[peer.Defect]struct{ reason, fix string }{
	peer.Expired:          {"The CA %s has expired.", "Replace the expired CA %s in every file that has it" + thenReissue},
	peer.NotYetValid:      {"The CA %s is not valid yet.", "Check the clocks, or replace the CA %s by one that is valid from now" + thenReissue},
	peer.WrongUsage:       {"The CA %s limits the extended key usages of all that it issues, and a member needs both serverAuth and clientAuth.", "Replace the CA %s by one that allows both usages" + thenReissue},
	peer.NameNotPermitted: {"The name constraints of the CA %s forbid one of the peer certificate's SANs.", "Reissue the peer certificate without that SAN. If the members need it, replace the CA %s by one that permits it" + thenReissue},
	peer.NotACA:           {"%s has issued a certificate in the chain, but is not a CA.", "Replace %s by a certificate with basicConstraints = CA:TRUE and keyUsage = keyCertSign" + thenReissue},
	peer.PathTooLong:      {"The CA %s allows fewer intermediates below it than the chain has.", "Replace the CA %s by one with a greater pathlen" + thenReissue},
	peer.WeakSignature:    {"The certificate %s is signed with an algorithm that etcd no longer accepts.", "Sign the certificate %s again with SHA-256, and restart the members."},
	peer.OtherDefect:      {"etcd rejects the certificate %s in the chain.", "Replace the certificate %s by one without the fault in that error, and restart the members."},
}

func verify(e etcd, cert *evidence.Certificate, verifier *member, usage x509.ExtKeyUsage) *peer.ChainError {
	return peer.VerifyChain(cert.Certificate, cert.Intermediates, verifier.Trusted.Certs, usage, e.Now)
}

func knowsItsCAs(m *member) bool { return m.Trusted != nil }

// trustedByAll reports whether the CA files of all members, as far as they are known, accept cert.
func trustedByAll(e etcd, cert *evidence.Certificate) bool {
	return !e.Any(func(m *member) bool { return knowsItsCAs(m) && verify(e, cert, m, x509.ExtKeyUsageServerAuth) != nil })
}

func untrustedCertificate(e etcd, cert *evidence.Certificate, usage x509.ExtKeyUsage) (faults []fault) {
	if e.Any(func(m *member) bool { return m.Accepting == cert && servesOldCertificate(e, m) }) {
		return nil
	}
	for _, verifier := range e.Those(knowsItsCAs) {
		failure := verify(e, cert, verifier, usage)
		if failure == nil {
			continue
		}
		// Running members may still have an earlier CA in memory.
		f := fault{code: codeUntrusted, proof: likely, fix: steps{fixTrust},
			evidence: lines{fmt.Sprintf("%s is issued by %s", cert.Origin, cert.Issuer), describeCAs(verifier.Trusted), failure.Err.Error()}}
		if defect, ok := defects[failure.Defect]; ok {
			subject := failure.Culprit.Subject
			f.reasons, f.fix = lines{fmt.Sprintf(defect.reason, subject)}, steps{say(fmt.Sprintf(defect.fix, subject))}
			if slices.ContainsFunc(cert.Intermediates, failure.Culprit.Equal) { // etcd reads those anew for each connection
				f.proof = certain
			}
		}
		if failure.Defect == peer.WrongUsage {
			f.code = codeCertUnusable
		}
		if cert == e.Given.Cert {
			f.proof, f.reasons = risk, append(lines{"The given certificate, without any intermediates, does not lead to a CA that the members trust now."}, f.reasons...)
		}
		faults = append(faults, f)
	}
	return faults
}

func describeCAs(trusted *evidence.Authorities) string {
	var cas lines
	for _, ca := range trusted.Certs[:min(len(trusted.Certs), 3)] { // the file may be a system's whole bundle
		cas = append(cas, ca.Subject.String())
	}
	return fmt.Sprintf("%s holds %s: %s", trusted.Origin, cmdutil.Plural(len(trusted.Certs), "CA"), strings.Join(cas, "; "))
}

// outdatedMembers reports those that still use certificate files which have since been replaced by sound ones.
func outdatedMembers(e etcd) []fault {
	f := fault{code: codeUntrusted, proof: likely,
		reasons: lines{"The certificate files are sound, but some members have not loaded them. etcd reads its CAs only when it starts."}}
	var outdated []*member
	for _, m := range e.Members {
		if sign := signOfOldFiles(e, m); sign != "" {
			outdated, f.evidence = append(outdated, m), append(f.evidence, m.Pod.Name+" "+sign)
		}
	}
	if len(outdated) == 0 {
		return nil
	}
	f.fix = steps{say("Restart " + evidence.Names(outdated) + ", one at a time. No certificate needs to be reissued.")}
	return []fault{f}
}

// chainRejected matches the errors that a member logs about a peer's chain, as opposed to a peer's "remote error".
var chainRejected = regexp.MustCompile(`x509: certificate (signed by unknown authority|has expired)`)

// signOfOldFiles says, to follow the member's name, what shows that it has not loaded its present files, or is "".
func signOfOldFiles(e etcd, m *member) string {
	if !knowsItsCAs(m) || e.Given.Cert != nil {
		return ""
	}
	if servesOldCertificate(e, m) {
		return "does not serve " + m.Mounted.Origin + " yet, but a certificate that the present CAs did not issue"
	}
	filesReject := func(other *member) bool {
		return other.Accepting == nil || other.Accepting.NamesOnly || len(peer.Unusable(other.Accepting.Certificate, x509.ExtKeyUsageServerAuth, e.Now)) > 0 ||
			verify(e, other.Accepting, m, x509.ExtKeyUsageServerAuth) != nil || verify(e, other.Dialling, m, x509.ExtKeyUsageClientAuth) != nil
	}
	isLoaded := func(ca *x509.Certificate) bool {
		return slices.ContainsFunc(m.LoadedCAs, func(subject []byte) bool { return bytes.Equal(subject, ca.RawSubject) })
	}
	loaded := slices.DeleteFunc(slices.Clone(m.Trusted.Certs), func(ca *x509.Certificate) bool { return !isLoaded(ca) })
	needsAnotherCA := func(other *member) bool {
		return !filesReject(other) && peer.VerifyChain(other.Accepting.Certificate, other.Accepting.Intermediates, loaded, x509.ExtKeyUsageServerAuth, e.Now) != nil
	}
	if len(m.LoadedCAs) > 0 && e.Any(needsAnotherCA) {
		return "asks its peers for a certificate from other CAs than those in " + m.Trusted.Origin
	}
	// A new CA often has the name of the old one. Only the member's own verifier tells them apart.
	for _, failure := range e.Failures {
		rejection := chainRejected.FindString(failure.Text)
		if failure.By != m || rejection == "" {
			continue
		}
		if !e.Any(filesReject) || failure.From != nil && !filesReject(failure.From) {
			return fmt.Sprintf("logs %q about a certificate that %s accepts", rejection, m.Trusted.Origin)
		}
	}
	return ""
}

// servesOldCertificate reports whether the fault in the chain that m serves is one that its files no longer have.
func servesOldCertificate(e etcd, m *member) bool {
	return m.Mounted != nil && m.Accepting != nil && e.Given.Cert == nil && !trustedByAll(e, m.Accepting) && trustedByAll(e, m.Mounted)
}
