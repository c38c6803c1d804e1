package evidence

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
)

// loadChain reads the file of --peer-cert-file as strictly as etcd does: the first certificate is
// the member's, and it must go with the key. A nil key is one that could not be read, and is not checked.
func loadChain(certPEM, keyPEM []byte) ([]*x509.Certificate, error) {
	if keyPEM != nil {
		if _, err := tls.X509KeyPair(certPEM, keyPEM); err != nil {
			return nil, err
		}
	}
	return parsePEM(certPEM, func(block *pem.Block) bool { return block.Type == "CERTIFICATE" })
}

// loadCAs reads the file of --peer-trusted-ca-file as etcd does: every PEM block must be a certificate.
func loadCAs(content []byte) ([]*x509.Certificate, error) {
	return parsePEM(content, func(*pem.Block) bool { return true })
}

func parsePEM(content []byte, wanted func(*pem.Block) bool) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if !wanted(block) {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("it holds no certificate in well-formed PEM")
	}
	return certs, nil
}
