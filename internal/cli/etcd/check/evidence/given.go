package evidence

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

	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/certfile"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence/etcdlog"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/kube/mounts"
)

// Given is the evidence that the command line or the caller supplies.
type Given struct {
	Cert *Certificate     // from --cert or --secret
	Log  *etcdlog.Summary // from --log
	DNS  string           // the server that --dns names, or ""
	// Failure is one that the caller has seen for itself, or "".
	Failure string
	// Disposable is set if the caller has made the pods, and is about to delete them.
	Disposable bool
}

// ReadFiles reads those that --cert and --log name, unless the name is empty. For "-" it reads stdin.
func ReadFiles(cert, log string, stdin io.Reader) (g Given, err error) {
	if cert != "" {
		g.Cert = &Certificate{Origin: cert}
		if cert == "-" {
			g.Cert.Origin = "standard input"
		}
		if g.Cert.Certificate, err = readInput("--cert", cert, stdin, certfile.Read); err != nil {
			return g, err
		}
	}
	if log != "" {
		g.Log = new(etcdlog.Summary)
		*g.Log, err = readInput("--log", log, stdin, etcdlog.Read)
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

// SecretCertificate reads NAME[:KEY]. Without a key it takes the peer certificate of etcd-operator,
// that of a TLS Secret, or the only one that is no CA.
func SecretCertificate(ctx context.Context, cluster kube.Cluster, ref string) (*Certificate, error) {
	name, key, _ := strings.Cut(ref, ":")
	if name == "" || strings.Contains(name, "/") {
		return nil, errors.New("want NAME or NAME:KEY, of a Secret in the Service's namespace")
	}
	data, err := mounts.NewReader(cluster.Client.CoreV1(), cluster.Namespace).Data(ctx, mounts.Secret, name)
	if err != nil {
		return nil, err
	}
	read := func(key string) (*Certificate, error) {
		origin := mounts.Entry{Kind: mounts.Secret, Name: name, Key: key}.String()
		cert, err := certfile.Read(bytes.NewReader(data[key]))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		return &Certificate{Certificate: cert, Origin: origin}, nil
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
	var leaves []*Certificate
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
