package lab

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
)

// A StubResolver is a program that looks up the address in its argument by /etc/resolv.conf. It prints
// the names that a caller of its library gets, each with a final dot, or NXDOMAIN. It needs [ProvideResolvers].
type StubResolver string

// Go's resolver gives all names, and the others only one.
const (
	Go    StubResolver = "go"
	Glibc StubResolver = "glibc"
	Musl  StubResolver = "musl"
)

// Program is the resolver's path.
func (r StubResolver) Program() string { return Binary("lookup-" + string(r)) }

var muslPackages = []string{"musl-dev"}

// ProvideResolvers builds each [StubResolver], which takes a C compiler. It is for [Needs.Prepare].
func ProvideResolvers() error {
	if err := installDebian(muslPackages); err != nil {
		return err
	}
	include := filepath.Join(unpackedDir(muslPackages), "usr/include/x86_64-linux-musl")
	lib := filepath.Join(unpackedDir(muslPackages), "usr/lib/x86_64-linux-musl")
	source := filepath.Join(Root(), "e2e/internal/lab/testdata/lookup.c")
	return errors.Join(
		buildOwn("lookup", Go.Program()),
		compileC(Glibc.Program(), source),
		// musl-gcc would look for these files under the root directory.
		compileC(Musl.Program(), "-static", "-nostdinc", "-nostdlib", "-isystem", include, lib+"/crt1.o", source, lib+"/libc.a", "-lgcc"),
	)
}

func compileC(binary string, args ...string) error {
	if _, err := output(exec.Command("cc", append([]string{"-o", binary}, args...)...)); err != nil {
		return fmt.Errorf("building %s (are gcc and libc6-dev installed?): %w", binary, err)
	}
	return nil
}
