package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/buildinfo"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// The user and paths of the official CoreDNS image. The user is numeric so that
// the kubelet can check runAsNonRoot.
const (
	user       = "65532:65532"
	entrypoint = "/coredns"
	certFile   = "/etc/ssl/certs/ca-certificates.crt"

	passwd = "root:x:0:0:root:/root:/sbin/nologin\nnonroot:x:65532:65532:nonroot:/:/sbin/nologin\n" //nolint:gosec // holds no password
	group  = "root:x:0:\nnonroot:x:65532:\n"
)

// A build is everything but the binaries that a release's files depend on.
type build struct {
	version, revision string
	created           time.Time
	source            fs.FS // the checkout
}

func (b build) index(binaries []string) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, file := range binaries {
		img, err := b.image(file)
		if err != nil {
			return nil, err
		}
		config, err := img.ConfigFile()
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index, nil
}

func (b build) image(file string) (v1.Image, error) {
	program, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	arch, err := architecture(program)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	layer, err := b.layer(program)
	if err != nil {
		return nil, err
	}
	created := v1.Time{Time: b.created}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		Created:      created,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint:   []string{entrypoint},
			User:         user,
			WorkingDir:   "/",
			Env:          []string{"SSL_CERT_FILE=" + certFile},
			ExposedPorts: map[string]struct{}{"53/tcp": {}, "53/udp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.title":       "podptr",
				"org.opencontainers.image.description": "CoreDNS with the podptr plugin",
				"org.opencontainers.image.source":      "https://github.com/podptr/podptr",
				"org.opencontainers.image.licenses":    "Apache-2.0",
				"org.opencontainers.image.version":     b.version,
				"org.opencontainers.image.revision":    b.revision,
				"org.opencontainers.image.created":     b.created.Format(time.RFC3339),
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: created, CreatedBy: "podptr " + b.version}})
}

// architecture also refuses a program that could not start in an image without a C library.
func architecture(program []byte) (string, error) {
	info, err := buildinfo.Read(bytes.NewReader(program))
	if err != nil {
		return "", err
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if settings["GOOS"] != "linux" || settings["CGO_ENABLED"] != "0" {
		return "", fmt.Errorf("built with GOOS=%s CGO_ENABLED=%s, but the image needs GOOS=linux CGO_ENABLED=0", settings["GOOS"], settings["CGO_ENABLED"])
	}
	return settings["GOARCH"], nil
}

func (b build) layer(program []byte) (v1.Layer, error) {
	entries := []struct {
		header  tar.Header
		content []byte
	}{
		{tar.Header{Name: entrypoint[1:], Mode: 0o755, PAXRecords: map[string]string{"SCHILY.xattr.security.capability": bindCapability()}}, program},
		{tar.Header{Name: "etc/", Mode: 0o755}, nil},
		{tar.Header{Name: "etc/group", Mode: 0o644}, []byte(group)},
		{tar.Header{Name: "etc/passwd", Mode: 0o644}, []byte(passwd)},
		{tar.Header{Name: "etc/ssl/", Mode: 0o755}, nil},
		{tar.Header{Name: "etc/ssl/certs/", Mode: 0o755}, nil},
		{tar.Header{Name: certFile[1:], Mode: 0o644}, rootCertificates()},
		{tar.Header{Name: "tmp/", Mode: 0o1777}, nil},
	}
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		e.header.Size, e.header.ModTime = int64(len(e.content)), b.created
		if err := w.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buf.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer),
		tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
}

// bindCapability is what "setcap cap_net_bind_service=+ep" stores: a struct
// vfs_cap_data of linux/capability.h. Without it the user cannot bind port 53.
func bindCapability() string {
	const (
		revision2      = 0x02000000
		effective      = 1
		netBindService = 10
	)
	var data [20]byte
	binary.LittleEndian.PutUint32(data[0:], revision2|effective)
	binary.LittleEndian.PutUint32(data[4:], 1<<netBindService)
	return string(data[:])
}

// rootCertificates returns Mozilla's roots as go.mod pins them; the host's would
// make the digest depend on the host. Roots that Mozilla trusts only up to a date
// are left out, since PEM cannot say that.
func rootCertificates() []byte {
	var certs []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			certs = append(certs, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return certs
}
