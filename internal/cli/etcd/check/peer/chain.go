package peer

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"slices"
	"time"
)

// A Defect is what keeps a chain of certificates from being verified.
type Defect int

// The defects. All but the first are those of one certificate in the chain.
const (
	NoKnownIssuer Defect = iota
	Expired
	NotYetValid
	WrongUsage
	NameNotPermitted
	NotACA
	PathTooLong
	WeakSignature
	OtherDefect
)

// A ChainError is the verifier's error, traced to the certificate that caused it.
type ChainError struct {
	Err     error
	Defect  Defect
	Culprit *x509.Certificate // for NoKnownIssuer, the last to which the chain leads
}

// VerifyChain returns why cert does not lead to one of the CAs in the role of usage, or nil. Faults
// of cert itself that Unusable reports do not count.
func VerifyChain(cert *x509.Certificate, intermediates, cas []*x509.Certificate, usage x509.ExtKeyUsage, now time.Time) *ChainError {
	pool := func(certs []*x509.Certificate) *x509.CertPool {
		p := x509.NewCertPool()
		for _, c := range certs {
			p.AddCert(c)
		}
		return p
	}
	// Its signature covers the raw bytes, which stay as they are.
	sound := *cert
	sound.NotBefore, sound.NotAfter, sound.ExtKeyUsage = now, now, []x509.ExtKeyUsage{usage}
	_, err := sound.Verify(x509.VerifyOptions{Roots: pool(cas), Intermediates: pool(intermediates), KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: now})
	if err == nil {
		return nil
	}
	defect, culprit := trace(err, pathOf(cert, slices.Concat(cas, intermediates)), usage, now)
	return &ChainError{err, defect, culprit}
}

// pathOf returns cert and its issuers, as far as they are among the candidates, whether or not they are fit to issue.
func pathOf(cert *x509.Certificate, candidates []*x509.Certificate) []*x509.Certificate {
	path := []*x509.Certificate{cert}
	for {
		last := path[len(path)-1]
		i := slices.IndexFunc(candidates, func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, last.RawIssuer) && !slices.ContainsFunc(path, c.Equal) &&
				c.CheckSignature(last.SignatureAlgorithm, last.RawTBSCertificate, last.Signature) == nil
		})
		if i < 0 {
			return path
		}
		path = append(path, candidates[i])
	}
}

// trace finds the certificate that err is about. Go names the leaf for a constraint that an issuer sets,
// and calls an issuer unknown that it has found but may not use.
func trace(err error, path []*x509.Certificate, usage x509.ExtKeyUsage, now time.Time) (Defect, *x509.Certificate) {
	issuerThat := func(matches func(*x509.Certificate) bool) *x509.Certificate {
		return path[1+slices.IndexFunc(path[1:], matches)] // the leaf if there is none
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		switch invalid.Reason {
		case x509.Expired:
			if now.Before(invalid.Cert.NotBefore) {
				return NotYetValid, invalid.Cert
			}
			return Expired, invalid.Cert
		case x509.IncompatibleUsage:
			return WrongUsage, issuerThat(func(c *x509.Certificate) bool { return !allows(c, usage) })
		case x509.CANotAuthorizedForThisName:
			return NameNotPermitted, issuerThat(constrainsNames)
		case x509.NotAuthorizedToSign:
			return NotACA, invalid.Cert
		case x509.TooManyIntermediates:
			return PathTooLong, invalid.Cert
		default:
			return OtherDefect, cmp.Or(invalid.Cert, path[0])
		}
	}
	for i, issuer := range path[1:] {
		switch err := path[i].CheckSignatureFrom(issuer); {
		case errors.As(err, new(x509.ConstraintViolationError)):
			return NotACA, issuer
		case errors.As(err, new(x509.InsecureAlgorithmError)):
			return WeakSignature, path[i]
		}
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return NoKnownIssuer, path[len(path)-1]
	}
	return OtherDefect, issuerThat(func(c *x509.Certificate) bool { return len(c.UnhandledCriticalExtensions) > 0 })
}

func constrainsNames(c *x509.Certificate) bool {
	return len(c.PermittedDNSDomains)+len(c.ExcludedDNSDomains)+len(c.PermittedIPRanges)+len(c.ExcludedIPRanges) > 0
}
