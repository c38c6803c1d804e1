package certfile

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/testing/certtest"
)

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

// forms returns one certificate in each form that must be read.
func forms(tb testing.TB) (*pki.KeyPair, map[string]string) {
	tb.Helper()
	authority := certtest.CA(tb)
	want := certtest.Sign(tb, pki.Template("etcd", "*.etcd.db.svc.cluster.local"), authority)
	cert, key, ca := string(want.CertPEM), string(want.KeyPEM), string(authority.CertPEM)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cert)
	if err != nil {
		tb.Fatal(err)
	}
	return want, map[string]string{
		"PEM":                   cert,
		"no final newline":      strings.TrimSpace(cert),
		"CRLF":                  strings.ReplaceAll(cert, "\n", "\r\n"),
		"CR":                    strings.ReplaceAll(cert, "\n", "\r"),
		"byte-order mark":       "\ufeff" + cert,
		"UTF-16":                utf16,
		"text around":           "Certificate:\n    Data: caf\xe9\n" + cert + "Regards\n",
		"indented in YAML":      "cert: |\n  " + strings.ReplaceAll(cert, "\n", "\n  "),
		"one line":              strings.ReplaceAll(cert, "\n", " "),
		"no-break spaces":       strings.ReplaceAll(cert, "\n", "\n\u00a0"),
		"JSON string":           `{"cert":` + strconv.Quote(cert) + `}`,
		"key first":             key + cert,
		"key last":              cert + key,
		"chain":                 cert + ca,
		"chain backwards":       ca + cert,
		"chain cut off":         cert + ca[:100],
		"DER":                   string(want.Raw),
		"DER chain":             string(want.Raw) + string(authority.Raw),
		"base64":                b64(cert),
		"base64 with key":       b64(key + cert),
		"base64 wrapped":        regexp.MustCompile(`.{76}`).ReplaceAllString(b64(cert), "$0\r\n"),
		"base64 quoted":         `"` + b64(cert) + "\"\n",
		"base64 from zsh":       b64(cert) + "%\n",
		"base64 unpadded":       strings.TrimRight(b64(cert), "="),
		"base64 of DER":         b64(string(want.Raw)),
		"base64 with its label": "  tls.crt: " + b64(cert) + "\n",
		"whole Secret": fmt.Sprintf("data:\n  ca.crt: %s\n  tls.crt: %s\n  tls.key: %s\nmetadata:\n  annotations:\n    last-applied: '{\"tls.crt\":\"%[2]s\"}'\n",
			b64(ca), b64(cert), b64(key)),
	}
}

func TestRead(t *testing.T) {
	want, inputs := forms(t)
	for name, input := range inputs {
		t.Run(name, func(t *testing.T) {
			got, err := Read(strings.NewReader(input))
			if err != nil {
				t.Fatal(err)
			}
			if !got.Equal(want.Certificate) {
				t.Errorf("got the certificate of %s, want that of %s", got.Subject, want.Subject)
			}
		})
	}
}

func TestReadNamesTheCause(t *testing.T) {
	c := certtest.New(t, "a")
	cert, key := string(c.CertPEM), string(c.KeyPEM)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, c.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	for name, tt := range map[string]struct{ input, want string }{
		"empty":           {"", "empty"},
		"blank":           {"\ufeff\r\n", "empty"},
		"prose":           {"hello, world\n", "no certificate in PEM, DER or base64"},
		"too large":       {cert + strings.Repeat("\n", maxSize), "over 1 MiB"},
		"key":             {key, "private key"},
		"key in base64":   {b64(key), "private key"},
		"key mislabelled": {strings.ReplaceAll(key, "PRIVATE KEY", "CERTIFICATE"), "damaged"},
		"request":         {string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})), "certificate request"},
		"PEM cut off":     {cert[:200], "cut off"},
		"not base64":      {cert[:100] + "..." + cert[103:], "not base64"},
		"PKCS #12":        {"\x30\x82\x04\x00\x02\x01\x03\x30\x82\x03\xc0\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01", "no certificate in PEM, DER or base64"},
		"two in base64":   {"a: " + b64(cert) + "\nb: " + b64(string(certtest.New(t, "b").CertPEM)), "several certificates"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Read(strings.NewReader(tt.input))
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Fatalf("got %v, want an error with %q", err, tt.want)
			}
			if strings.Contains(err.Error(), strings.Split(key, "\n")[2][:16]) {
				t.Errorf("the error quotes the key: %v", err)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	_, inputs := forms(f)
	for _, input := range inputs {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cert, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		again, err := Read(bytes.NewReader(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})))
		if err != nil || !again.Equal(cert) {
			t.Errorf("what was read does not read back as PEM: %v", err)
		}
	})
}
