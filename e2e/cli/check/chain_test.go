package check

import (
	"crypto/x509"
	"slices"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/testing/certtest"
)

// issueBelow has a root of its own issue an intermediate, and that the peer certificate. spoil changes the two CAs first.
func (p *pair) issueBelow(spoil func(root, intermediate *x509.Certificate)) {
	template := func(name string) *x509.Certificate {
		ca := pki.Template(name)
		ca.IsCA, ca.BasicConstraintsValid, ca.KeyUsage, ca.ExtKeyUsage = true, true, x509.KeyUsageCertSign, nil
		return ca
	}
	rootTemplate, intermediateTemplate := template("root"), template("intermediate")
	spoil(rootTemplate, intermediateTemplate)
	root := certtest.Sign(p.t, rootTemplate, nil)
	intermediate := certtest.Sign(p.t, intermediateTemplate, root)
	var err error
	p.tls, err = intermediate.SecretData("etcd", "*.etcd."+p.namespace+".svc.cluster.local")
	rig.Check(p.t, err)
	p.tls["ca.crt"], p.tls["tls.crt"] = root.CertPEM, slices.Concat(p.tls["tls.crt"], intermediate.CertPEM)
}

// The peer certificate itself is sound in each, so another from the same CAs would change nothing.
func TestFaultsOfACA(t *testing.T) {
	t.Parallel()
	dns := startDNS(t, "chain", only(withOptions()))
	for name, tt := range map[string]struct {
		spoil     func(root, intermediate *x509.Certificate)
		want, fix string
	}{
		"ca-for-servers": {func(_, ca *x509.Certificate) { ca.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} },
			"error:cert-unusable", "Replace the CA CN=intermediate by one that allows both"},
		"ca-for-other-names": {func(root, _ *x509.Certificate) { root.PermittedDNSDomains = []string{"example.org"} },
			"error:untrusted", "replace the CA CN=root by one that permits it"},
		"ca-from-tomorrow": {func(_, ca *x509.Certificate) { ca.NotBefore = time.Now().Add(12 * time.Hour) },
			"error:untrusted", "replace the CA CN=intermediate by one that is valid from now"},
		"ca-that-is-none": {func(_, ca *x509.Certificate) { ca.IsCA = false },
			"error:untrusted", "Replace CN=intermediate by a certificate with basicConstraints"},
		"ca-without-depth": {func(root, _ *x509.Certificate) { root.MaxPathLenZero = true },
			"error:untrusted", "Replace the CA CN=root by one with a greater pathlen"},
		"ca-with-sha1": {func(_, ca *x509.Certificate) { ca.SignatureAlgorithm = x509.ECDSAWithSHA1 },
			"error:untrusted", "Sign the certificate CN=intermediate again"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, name, dns)
			p.issueBelow(tt.spoil)
			p.start()
			p.mustFail("x509: ", tt.want).Says(tt.fix)
			p.issueBelow(func(_, _ *x509.Certificate) {})
			p.start()
			p.mustWork("")
		})
	}
}
