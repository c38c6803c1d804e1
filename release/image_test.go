package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// command runs a program in dir and returns its standard output.
func command(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, file, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

// smallProgram stands in for CoreDNS, which takes minutes to build for another platform.
func smallProgram(t *testing.T, goos, goarch string) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "main.go"), "package main\n\nfunc main() {}\n")
	command(t, dir, []string{"CGO_ENABLED=0", "GOOS=" + goos, "GOARCH=" + goarch}, "go", "build", "-o", "program", "main.go")
	return filepath.Join(dir, "program")
}

func extract(t *testing.T, img v1.Image, file string) (*tar.Header, []byte) {
	t.Helper()
	fs := mutate.Extract(img)
	defer fs.Close()
	for r := tar.NewReader(fs); ; {
		h, err := r.Next()
		if err != nil {
			t.Fatalf("looking for %s in the image: %v", file, err)
		}
		if h.Name == file {
			return h, must(io.ReadAll(r))
		}
	}
}

func TestMakeImage(t *testing.T) {
	source, tag := snapshot(t)
	command(t, source, nil, "make", "image", "IMAGE=registry.example.org/dns/podptr")
	archive := filepath.Join(source, "dist", "podptr-image.tar")
	img := must(tarball.ImageFromPath(archive, new(must(name.NewTag("registry.example.org/dns/podptr:"+tag)))))

	t.Run("configuration", func(t *testing.T) {
		file := must(img.ConfigFile())
		c := file.Config
		if !slices.Equal(c.Entrypoint, []string{"/coredns"}) || c.User != "65532:65532" || c.WorkingDir != "/" || file.Architecture != runtime.GOARCH {
			t.Errorf("got %+v on %s, want the official image's entrypoint, user and directory on %s", c, file.Architecture, runtime.GOARCH)
		}
		for label, want := range map[string]string{"version": tag, "revision": command(t, source, nil, "git", "rev-parse", "HEAD")} {
			if got := c.Labels["org.opencontainers.image."+label]; got != want {
				t.Errorf("label %s = %q, want %q", label, got, want)
			}
		}
	})
	t.Run("binary", func(t *testing.T) {
		h, program := extract(t, img, "coredns")
		// The value that getfattr shows after "setcap cap_net_bind_service=+ep".
		const want = "0100000200040000000000000000000000000000"
		if got := hex.EncodeToString([]byte(h.PAXRecords["SCHILY.xattr.security.capability"])); got != want || h.Mode != 0o755 {
			t.Errorf("capability %s and mode %o, want %s and 755", got, h.Mode, want)
		}
		if !bytes.Contains(program, []byte("github.com/podptr/podptr/podindex")) {
			t.Error("/coredns lacks podptr")
		}
	})
	t.Run("certificates", func(t *testing.T) {
		_, rest := extract(t, img, "etc/ssl/certs/ca-certificates.crt")
		var names []string
		for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
			names = append(names, must(x509.ParseCertificate(block.Bytes)).Subject.CommonName)
		}
		if !slices.Contains(names, "ISRG Root X1") {
			t.Errorf("Let's Encrypt's root is not among %q", names)
		}
	})
	t.Run("another clone gives the same bytes", func(t *testing.T) {
		clone := t.TempDir()
		command(t, clone, nil, "git", "clone", "--quiet", source, ".")
		command(t, clone, []string{"TZ=Asia/Tokyo"}, "make", "image", "IMAGE=registry.example.org/dns/podptr")
		if !bytes.Equal(must(os.ReadFile(archive)), must(os.ReadFile(filepath.Join(clone, "dist", "podptr-image.tar")))) {
			t.Error("the two archives differ")
		}
	})
}

func TestBadInputWritesNothing(t *testing.T) {
	program := smallProgram(t, "linux", runtime.GOARCH)
	for _, tc := range []struct{ name, image, binary, want string }{
		{"digest", "example.org/podptr@sha256:00", program, "a digest follows from the build"},
		{"capitals", "example.org/PodPTR", program, `image "example.org/PodPTR:v1"`},
		{"not a program", "example.org/podptr", "go.mod", "go.mod: "},
		{"other system", "example.org/podptr", smallProgram(t, "darwin", "arm64"), "built with GOOS=darwin"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dir := t.TempDir()
			err := run(t.Context(), []string{"-version", "v1", "-image", tc.image, "-o", filepath.Join(dir, "image.tar"), tc.binary}, io.Discard)
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got error %v, want %q", err, tc.want)
			}
			if left := must(os.ReadDir(dir)); len(left) > 0 {
				t.Errorf("left %v behind", left)
			}
		})
	}
}
