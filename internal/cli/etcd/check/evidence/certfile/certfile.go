// Package certfile reads a certificate in the forms in which people have one. Its errors never
// quote the input, which may hold a private key.
package certfile

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 1 << 20

var (
	// encoding/pem wants its markers at the start of a line, which YAML, JSON and shells all spoil.
	pemCertificate = regexp.MustCompile(`(?s)-----BEGIN (?:X509 )?CERTIFICATE-----(.*?)(-----END |\z)`)
	otherPEM       = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]{1,40})-----`)
	// layout is white space, also as JSON escapes it, and the invisible marks that editors add.
	layout = regexp.MustCompile(`[\s\p{Zs}\p{Cf}]+|\\[nrt]`)
	// No certificate is shorter in base64.
	base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{200,}`)

	errUnknown = errors.New("it holds no certificate in PEM, DER or base64")
)

// Read returns the end-entity certificate in r: PEM with anything around it, DER, or either in
// base64, alone or inside a Secret's manifest. Of a chain it returns the first that is no CA.
func Read(r io.Reader) (*x509.Certificate, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxSize:
		return nil, errors.New("it is over 1 MiB, which no certificate is")
	}
	if cert, err := parse(data); !errors.Is(err, errUnknown) {
		return cert, err
	}
	return parseBase64(toText(data))
}

// toText drops a byte-order mark, and converts the UTF-16 that PowerShell writes.
func toText(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces what it cannot decode
	return string(text)
}

// parse reads DER or PEM.
func parse(data []byte) (*x509.Certificate, error) {
	if chain, err := x509.ParseCertificates(data); err == nil && len(chain) > 0 {
		return leaf(chain), nil
	}
	text := toText(data)
	var chain []*x509.Certificate
	for i, block := range pemCertificate.FindAllStringSubmatch(text, -1) {
		if block[2] == "" {
			return nil, fmt.Errorf("certificate %d is cut off before its END line", i+1)
		}
		der, err := decodeBase64(block[1])
		if err != nil {
			return nil, fmt.Errorf("certificate %d is damaged: what lies between BEGIN and END is not base64", i+1)
		}
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("certificate %d is damaged: %w", i+1, err)
		}
		if !cert.IsCA { // what follows the leaf does not matter, even if it is damaged
			return cert, nil
		}
		chain = append(chain, cert)
	}
	if len(chain) > 0 {
		return chain[0], nil
	}
	return nil, identify(text)
}

func leaf(chain []*x509.Certificate) *x509.Certificate {
	return chain[max(0, slices.IndexFunc(chain, func(c *x509.Certificate) bool { return !c.IsCA }))]
}

func decodeBase64(text string) ([]byte, error) {
	// Also around it: quotes from jq, and the % with which zsh marks a missing newline.
	return base64.RawStdEncoding.DecodeString(strings.Trim(layout.ReplaceAllString(text, ""), `="'%`))
}

// parseBase64 reads text that is base64 as a whole, or else has values in base64.
func parseBase64(text string) (*x509.Certificate, error) {
	var found []*x509.Certificate
	cause := errUnknown
	for _, value := range append([]string{text}, base64Run.FindAllString(text, -1)...) {
		data, err := decodeBase64(value)
		if err != nil || len(data) == 0 {
			continue
		}
		switch cert, err := parse(data); {
		case err == nil && !slices.ContainsFunc(found, cert.Equal):
			found = append(found, cert)
		case err != nil && errors.Is(cause, errUnknown):
			cause = err
		}
	}
	if len(found) == 0 {
		return nil, cause
	}
	cert := leaf(found)
	if slices.ContainsFunc(found, func(c *x509.Certificate) bool { return !c.IsCA && c != cert }) {
		return nil, errors.New("it holds several certificates in base64: give only the peer's")
	}
	return cert, nil
}

// identify says what a file without a certificate has instead, as far as it says so itself.
func identify(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("it is empty")
	}
	if block := otherPEM.FindStringSubmatch(text); block != nil {
		return fmt.Errorf("it holds a %s and no certificate", strings.ToLower(block[1]))
	}
	return errUnknown
}
