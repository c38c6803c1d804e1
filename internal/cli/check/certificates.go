package check

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/check/certfile"
	"github.com/podptr/podptr/internal/cli/mounts"
)

// A certificate knows where it came from.
type certificate struct {
	*x509.Certificate
	origin string
}

// describe names the certificate and its SANs, as evidence.
func (c *certificate) describe() string {
	sans := slices.Clone(c.DNSNames)
	for _, ip := range c.IPAddresses {
		sans = append(sans, ip.String())
	}
	return fmt.Sprintf("%s has the SANs %s", c.origin, strings.Join(sans, ", "))
}

func parseCertificate(content []byte, origin string) (*certificate, error) {
	cert, err := certfile.Read(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return &certificate{cert, origin}, nil
}

// secretCertificate reads NAME[:KEY]. Without a key it takes the peer certificate of etcd-operator,
// that of a TLS Secret, or the only one that is no CA.
func secretCertificate(ctx context.Context, objects *mounts.Reader, ref string) (*certificate, error) {
	name, key, _ := strings.Cut(ref, ":")
	if name == "" || strings.Contains(name, "/") {
		return nil, errors.New("want NAME or NAME:KEY, of a Secret in the Service's namespace")
	}
	data, err := objects.Data(ctx, mounts.Secret, name)
	if err != nil {
		return nil, err
	}
	read := func(key string) (*certificate, error) { return parseCertificate(data[key], "Secret "+name+":"+key) }
	keys := slices.Sorted(maps.Keys(data))
	if key != "" {
		if !slices.Contains(keys, key) {
			return nil, fmt.Errorf("no such key; the Secret has %q", keys)
		}
		return read(key)
	}
	for _, usual := range []string{"peer.crt", "tls.crt"} {
		if slices.Contains(keys, usual) {
			return read(usual)
		}
	}
	var leaves []*certificate
	for _, key := range keys {
		if cert, err := read(key); err == nil && !cert.IsCA {
			leaves = append(leaves, cert)
		}
	}
	if len(leaves) != 1 {
		return nil, fmt.Errorf("%d of the keys %q hold a member's certificate: choose one with --secret %s:KEY", len(leaves), keys, name)
	}
	return leaves[0], nil
}

// findCertificates gives each member the given certificate, or else those that it mounts.
func (in *inquiry) findCertificates(ctx context.Context, given *certificate) {
	for _, m := range in.members {
		if given != nil {
			m.accepting, m.dialling = given, given
		} else if err := m.mountedCertificates(ctx); err != nil {
			in.note("Checking DNS alone, without a certificate: %v. Give one with --cert or --secret.", err)
			continue
		}
		in.note("Peer certificate: %s.", m.accepting.origin)
		in.note("Peer certificate: %s.", m.dialling.origin)
	}
}

func (m *member) mountedCertificates(ctx context.Context) error {
	if m.etcd == nil || m.etcd.Setting("peer-cert-file") == "" {
		return errors.New("no --peer-cert-file or ETCD_PEER_CERT_FILE is in the pod's spec")
	}
	read := func(flag string) (*certificate, error) {
		content, origin, err := m.etcd.File(ctx, m.etcd.Setting(flag))
		if err != nil {
			return nil, err
		}
		return parseCertificate(content, origin)
	}
	accepting, err := read("peer-cert-file")
	if err != nil {
		return err
	}
	dialling := accepting
	if m.etcd.Setting("peer-client-cert-file") != "" {
		if dialling, err = read("peer-client-cert-file"); err != nil {
			return err
		}
	}
	m.accepting, m.dialling = accepting, dialling
	if m.etcd.Setting("cert-file") != "" {
		m.serving, _ = read("cert-file") // peers do not see it, so the check stands without it
	}
	return nil
}
