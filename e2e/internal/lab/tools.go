package lab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// KubernetesVersion is a release of conda-forge's Kubernetes packages.
type KubernetesVersion string

// The Kubernetes releases. The API server of 1.33 cannot stream lists.
const (
	Kubernetes134 KubernetesVersion = "1.34.3"
	Kubernetes133 KubernetesVersion = "1.33.4"
)

func (v KubernetesVersion) binary(name string) string {
	return filepath.Join(cacheDir(), "kubernetes-"+string(v), "bin", name)
}

func (v KubernetesVersion) packages() []string {
	return []string{"kubernetes-server=" + string(v), "kubernetes-node=" + string(v), "kubernetes-client=" + string(v)}
}

// EtcdVersion is a release of etcd.
type EtcdVersion string

// The etcd releases. The first two come from conda-forge; the others are built from the modules
// under e2e/etcd, whose go.mod files pin the patch release.
const (
	Etcd32 EtcdVersion = "3.2.21"
	Etcd34 EtcdVersion = "3.4.16"
	Etcd35 EtcdVersion = "3.5"
	Etcd36 EtcdVersion = "3.6"
	Etcd37 EtcdVersion = "3.7"
)

func (v EtcdVersion) fromConda() bool { return v == Etcd32 || v == Etcd34 }

func (v EtcdVersion) binary() string {
	if v.fromConda() {
		return filepath.Join(cacheDir(), "etcd-"+string(v), "bin", "etcd")
	}
	return Binary("etcd-" + string(v))
}

// debianPackages are pinned by the host's release: its archive keeps one version of each.
var debianPackages = []string{
	"bind9-dnsutils", "busybox-static", "containerd", "containernetworking-plugins",
	"dnsperf", "iproute2", "jq", "nftables", "runc",
}

func cacheDir() string { return os.Getenv(cacheEnv) }

// postgresPackages are patterns of apt, since the names hold the major version of the host's release.
var postgresPackages = []string{"?name(^postgresql-[0-9]+$)", "?name(^postgresql-client-[0-9]+$)", "libpq5"}

func debianDir() string { return unpackedDir(debianPackages) }

// PostgresDir holds Debian's PostgreSQL, and the libraries that the host lacks, as they would be
// laid out under the root directory. It needs [ProvidePostgres].
func PostgresDir() string { return unpackedDir(postgresPackages) }

// ProvidePostgres fills [PostgresDir]. It is for [Needs.Prepare].
func ProvidePostgres() error { return installDebian(postgresPackages) }

// ProvideHelm puts Helm on PATH, with its files in the cluster's temporary directory. It is for [Needs.Prepare].
func ProvideHelm() error {
	const version = "4.2.0"
	errs := []error{
		installConda("helm-"+version, "kubernetes-helm="+version),
		os.Setenv("PATH", filepath.Join(cacheDir(), "helm-"+version, "bin")+":"+os.Getenv("PATH")),
	}
	for _, name := range []string{"HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"} {
		errs = append(errs, os.Setenv(name, filepath.Join(runDir, "helm")))
	}
	return errors.Join(errs...)
}

func unpackedDir(packages []string) string {
	sum := sha256.Sum256([]byte(strings.Join(packages, " ")))
	return filepath.Join(cacheDir(), fmt.Sprintf("debian-%x", sum[:4]))
}

func installDebian(packages []string) error {
	if err := install(unpackedDir(packages), func(dir string) error { return unpackDebian(dir, packages) }); err != nil {
		return fmt.Errorf("fetching %s with apt-get (the suite needs Debian or a derivative): %w", strings.Join(packages, ", "), err)
	}
	return nil
}

// provide installs and builds what the run needs.
func provide(needs Needs) error {
	if err := installDebian(debianPackages); err != nil {
		return err
	}
	for _, v := range append(needs.Kubernetes, Kubernetes134) {
		if err := installConda("kubernetes-"+string(v), v.packages()...); err != nil {
			return err
		}
	}
	for _, v := range append(needs.Etcd, Etcd37) {
		var err error
		if v.fromConda() {
			err = installConda("etcd-"+string(v), "etcd="+string(v))
		} else {
			err = build(filepath.Join(Root(), "e2e", "etcd", string(v)), "go.etcd.io/etcd/server/v3", v.binary())
		}
		if err != nil {
			return err
		}
	}
	for _, command := range append(needs.Commands, "coredns") {
		if err := build(Root(), "./cmd/"+command, Binary(command)); err != nil {
			return err
		}
	}
	if err := buildOwn("announcer", Binary("announcer")); err != nil {
		return err
	}
	if needs.Prepare != nil {
		return needs.Prepare()
	}
	return nil
}

// install has fill make dir, unless an earlier run did. An interrupted attempt is done again.
func install(dir string, fill func(dir string) error) error {
	return locked(dir, func() error {
		done := filepath.Join(dir, ".complete")
		if _, err := os.Stat(done); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		fmt.Fprintln(os.Stderr, "lab: installing", dir)
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		return writeFile(done, nil)
	})
}

// locked runs f while no other process does so for path.
func locked(path string, f func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	return f()
}

// unpackDebian unpacks the packages, and the libraries that the host lacks, into dir. Installing
// them instead would start a containerd service on the host, or remove Docker's.
func unpackDebian(dir string, packages []string) error {
	archives, lists := filepath.Join(dir, "apt", "archives"), filepath.Join(dir, "apt", "lists")
	defer os.RemoveAll(filepath.Join(dir, "apt"))
	for _, d := range []string{archives, lists} {
		if err := os.MkdirAll(filepath.Join(d, "partial"), 0o750); err != nil {
			return err
		}
	}
	apt := func(args ...string) error {
		_, err := output(exec.Command("apt-get", append([]string{
			"-o", "Dir::Cache=" + filepath.Join(dir, "apt"), "-o", "Dir::State::Lists=" + lists,
			"-o", "Debug::NoLocking=true", "-o", "APT::Sandbox::User=root", "-o", "Acquire::Retries=3",
		}, args...)...))
		return err
	}
	if err := apt("update"); err != nil {
		return err
	}
	if err := apt(append([]string{"install", "--yes", "--download-only", "--reinstall", "--no-install-recommends"}, packages...)...); err != nil {
		return err
	}
	debs, err := filepath.Glob(filepath.Join(archives, "*.deb"))
	if err != nil {
		return err
	}
	for _, deb := range debs {
		if _, err := output(exec.Command("dpkg-deb", "--extract", deb, dir)); err != nil {
			return err
		}
	}
	return nil
}

func installConda(name string, specs ...string) error {
	return install(filepath.Join(cacheDir(), name), func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return fmt.Errorf("%s must come from conda-forge: install micromamba and put it on PATH", strings.Join(specs, ", "))
		}
		cmd := exec.Command("micromamba", append([]string{
			"create", "--yes", "--quiet", "--no-deps", "--prefix", dir, "--override-channels", "--channel", "conda-forge",
		}, specs...)...)
		cmd.Env = append(os.Environ(), "MAMBA_ROOT_PREFIX="+filepath.Join(cacheDir(), "mamba"))
		_, err := output(cmd)
		return err
	})
}

// buildOwn builds the program in a directory below this package's.
func buildOwn(dir, binary string) error {
	return build(filepath.Join(Root(), "e2e", "internal", "lab"), "./"+dir, binary)
}

// build makes a static binary. Go leaves one that is up to date alone.
func build(module, pkg, binary string) error {
	return locked(binary, func() error {
		if _, err := os.Stat(binary); err != nil {
			fmt.Fprintln(os.Stderr, "lab: building", binary)
		}
		cmd := exec.Command("go", "build", "-trimpath", "-o", binary, pkg)
		cmd.Dir = module
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		_, err := output(cmd)
		return err
	})
}
