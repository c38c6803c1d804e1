package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
)

// completionScript is the shell script that kubectl looks for on PATH to complete "kubectl podptr".
const completionScript = "kubectl_complete-podptr"

// A program is a command built for one platform.
type program struct{ command, os, arch, extension string }

var programFile = regexp.MustCompile(`^(.+)-(\w+)-(\w+)(\.exe)?$`)

func parseProgram(file string) (program, error) {
	m := programFile.FindStringSubmatch(filepath.Base(file))
	if m == nil {
		return program{}, fmt.Errorf("%s: want a name of the form COMMAND-OS-ARCH", file)
	}
	return program{command: m[1], os: m[2], arch: m[3], extension: m[4]}, nil
}

func (p program) executable() string { return p.command + p.extension }
func (p program) archive() string    { return p.command + "-" + p.os + "-" + p.arch + ".tar.gz" }

// dist writes a release's files to dir, beside the binaries. They will be served under url, and the chart names image.
func (b build) dist(image name.Tag, binaries []string, dir, url string) error {
	licence, err := fs.ReadFile(b.source, "LICENSE")
	if err != nil {
		return err
	}
	completion, err := fs.ReadFile(b.source, "cmd/kubectl-podptr/"+completionScript)
	if err != nil {
		return err
	}
	sums := map[string]string{}
	write := func(file string, content []byte) error {
		sums[file] = checksum(content)
		return os.WriteFile(filepath.Join(dir, file), content, 0o644) //nolint:gosec // these files are for publishing
	}

	plugin := newKrewPlugin(b.version)
	for _, file := range binaries {
		p, err := parseProgram(file)
		if err != nil {
			return err
		}
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		sums[filepath.Base(file)] = checksum(content)
		entries := []entry{{"LICENSE", 0o644, licence}, {p.executable(), 0o755, content}}
		if p.command == "kubectl-podptr" && p.os != "windows" {
			entries = append(entries, entry{completionScript, 0o755, completion})
		}
		archive, err := b.archive(entries...)
		if err != nil {
			return err
		}
		if err := write(p.archive(), archive); err != nil {
			return err
		}
		if p.command == "kubectl-podptr" {
			plugin.add(p, url, sums[p.archive()])
		}
	}

	manifest, err := plugin.manifest()
	if err != nil {
		return err
	}
	chart, err := b.chart(image)
	if err != nil {
		return err
	}
	if err := errors.Join(write(krewManifest, manifest), write(chartName+"-"+b.chartVersion()+".tgz", chart.archive)); err != nil {
		return err
	}
	var list []byte
	for _, file := range slices.Sorted(maps.Keys(sums)) {
		list = fmt.Appendf(list, "%s  %s\n", sums[file], file)
	}
	return write("SHA256SUMS", list)
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
