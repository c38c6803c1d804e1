package check

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/check/certfile"
	"github.com/podptr/podptr/internal/cli/check/etcdlog"
	"github.com/podptr/podptr/internal/cli/mounts"
)

// given is the evidence that the command line or the caller supplies.
type given struct {
	cert *certificate     // from --cert or --secret
	log  *etcdlog.Summary // from --log
	// failures are those that the caller of [Findings] has seen for itself.
	failures []string
}

// readFiles reads those of --cert and --log.
func (o options) readFiles(stdin io.Reader) (g given, err error) {
	if o.cert != "" {
		g.cert = &certificate{origin: o.cert}
		if o.cert == "-" {
			g.cert.origin = "standard input"
		}
		if g.cert.Certificate, err = readInput("--cert", o.cert, stdin, certfile.Read); err != nil {
			return g, err
		}
	}
	if o.log != "" {
		g.log = new(etcdlog.Summary)
		*g.log, err = readInput("--log", o.log, stdin, etcdlog.Read)
	}
	return g, err
}

// readInput gives read the file that a flag names.
func readInput[T any](flag, name string, stdin io.Reader, read func(io.Reader) (T, error)) (value T, err error) {
	r := stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return value, fmt.Errorf("%s: %w", flag, err)
		}
		defer file.Close()
		r = file
	}
	if value, err = read(r); err != nil {
		return value, fmt.Errorf("%s %s: %w", flag, name, err)
	}
	return value, nil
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
	read := func(key string) (*certificate, error) {
		origin := mounts.Source{Kind: mounts.Secret, Name: name, Key: key}.String()
		cert, err := certfile.Read(bytes.NewReader(data[key]))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		return &certificate{Certificate: cert, origin: origin}, nil
	}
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
