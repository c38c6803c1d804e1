package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The program runs in three stages, each started by the one before: on the host, as the init
// process of the new namespaces, and as init's child, which runs the tests.
// Init is a process of its own because reaping orphans would steal the child's exit statuses.
const (
	stageEnv    = "PODPTR_LAB_STAGE"
	stageInit   = "init"
	stageInside = "inside"

	rootEnv  = "PODPTR_LAB_ROOT"
	cacheEnv = "PODPTR_LAB_CACHE"
	logsEnv  = "PODPTR_LAB_LOGS"
)

// Needs says what to fetch and build before the network goes away. The node's programs,
// Kubernetes 1.34, etcd 3.7 and this checkout's coredns are always provided.
type Needs struct {
	// Commands are further directories of cmd/ to build, such as "kubectl-podptr".
	Commands []string
	// Kubernetes are further versions for [Options.Kubernetes].
	Kubernetes []KubernetesVersion
	// Etcd are further versions for [EtcdOptions.Version].
	Etcd []EtcdVersion
	// Prepare runs once, on the host, after the rest. Its files and the environment variables
	// that it sets are visible inside; its memory is not.
	Prepare func() error
}

// Isolate provides what is needed and runs the program again inside private namespaces, where
// Isolate returns. On the host it exits, with 0 only if that run did. Code before the call runs
// more than once, so call it first.
func Isolate(needs Needs) {
	switch os.Getenv(stageEnv) {
	case stageInside:
	case stageInit:
		os.Exit(Must(runInit()))
	default:
		os.Exit(Must(runHost(needs)))
	}
}

// Must returns v, or ends the program with err. It is for TestMain and main.
func Must[T any](v T, err error) T {
	if err != nil {
		fatal(err)
	}
	return v
}

func fatal(err error) {
	fmt.Fprintln(os.Stderr, "lab:", err)
	os.Exit(1)
}

// Root is the top directory of the checkout.
func Root() string { return os.Getenv(rootEnv) }

// LogDir holds this program's logs until its next run: bin/e2e/logs/NAME in the checkout.
func LogDir() string { return os.Getenv(logsEnv) }

// Binary is the path of a command built from this checkout.
func Binary(command string) string { return filepath.Join(Root(), "bin", "e2e", command) }

func runHost(needs Needs) (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New(`mapping the user ids of pods into a namespace needs root: try sudo -E env "PATH=$PATH" make e2e`)
	}
	// Do not outlive a killed "go test". The setting belongs to the thread, so keep the thread.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return 0, fmt.Errorf("tying this process to its parent: %w", err)
	}
	if err := chooseDirectories(); err != nil {
		return 0, err
	}
	if err := provide(needs); err != nil {
		return 0, err
	}

	// Init exits when this pipe closes, and the kernel then kills everything in its namespace.
	lifeline, held, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer held.Close()
	ids := []syscall.SysProcIDMap{{Size: 65536}}
	cmd := rerunAs(stageInit)
	cmd.ExtraFiles = []*os.File{lifeline}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
	}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("creating namespaces (does this kernel or container allow user namespaces?): %w", err)
	}
	if err := cmd.Wait(); err != nil {
		fmt.Fprintf(os.Stderr, "lab: %v; logs are in %s\n", err, LogDir())
		return 1, nil
	}
	return 0, nil
}

// chooseDirectories records the checkout, cache and log directories for the later stages.
func chooseDirectories() error {
	root, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/podptr/podptr"))
	if err != nil {
		return fmt.Errorf("finding the checkout (run from inside e2e/): %w", err)
	}
	root = strings.TrimSpace(root)
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	logs := filepath.Join(root, "bin", "e2e", "logs", strings.TrimSuffix(filepath.Base(os.Args[0]), ".test"))
	return errors.Join(
		os.RemoveAll(logs),
		os.MkdirAll(logs, 0o750),
		os.Setenv(rootEnv, root),
		os.Setenv(cacheEnv, filepath.Join(cache, "podptr-e2e")),
		os.Setenv(logsEnv, logs),
	)
}

func runInit() (int, error) {
	if os.Getpid() != 1 {
		return 0, fmt.Errorf("%s is for the harness's own use: unset it", stageEnv)
	}
	const lifeline = 3
	syscall.CloseOnExec(lifeline)
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(lifeline, "lifeline"))
		os.Exit(1)
	}()
	// "go test" asks for stack traces with SIGQUIT; those of the child are the useful ones.
	signal.Notify(make(chan os.Signal, 1), unix.SIGQUIT)

	if err := setUpSandbox(); err != nil {
		return 0, fmt.Errorf("setting up the namespaces: %w", err)
	}
	cmd := rerunAs(stageInside)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if pid == cmd.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
}

// rerunAs returns a command that runs this program again, in another stage.
func rerunAs(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe")
	cmd.Args = os.Args
	cmd.Env = append(os.Environ(), stageEnv+"="+stage)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}
