package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/podptr/podptr/internal/cli/kube/poll"
)

// Process is a program running in the background.
type Process struct {
	// Log is the file that takes its standard output and error.
	Log string

	name   string
	cmd    *exec.Cmd
	offset int64 // where its output begins in Log
	done   chan struct{}
	err    error // set before done is closed
	// stopped is set by Kill and Stop, after which an exit is no fault.
	stopped atomic.Bool
}

// Spawn starts cmd, appending its output to NAME.log in [LogDir]. Processes that run at the same
// time need different names.
func Spawn(name string, cmd *exec.Cmd) (*Process, error) {
	p := &Process{Log: logPath(name), name: name, cmd: cmd, done: make(chan struct{})}
	log, err := os.OpenFile(p.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	p.offset = info.Size()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s (is it in lab.Needs?): %w", name, err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// supervise ends the program, quoting the log, if the process exits without Kill or Stop.
// Tests would otherwise wait out their limits, and then blame something else.
func (p *Process) supervise() {
	<-p.done
	if !p.stopped.Load() {
		fatal(fmt.Errorf("%s died (%s); %s ends:\n%s", p.name, p.cmd.ProcessState, p.Log, tail(p.Output())))
	}
}

// logPath turns the slashes in the names of subtests into underscores.
func logPath(name string) string {
	return filepath.Join(LogDir(), strings.ReplaceAll(name, "/", "_")+".log")
}

// Pid is the process's id, as /proc shows it inside.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends sig.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to exit, and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill ends the process at once, if it still runs, and waits for it.
func (p *Process) Kill() {
	p.stopped.Store(true)
	_ = p.Signal(syscall.SIGKILL) // fails only if it has exited
	<-p.done
}

// Stop sends SIGTERM and waits. After 15 s it kills.
func (p *Process) Stop() {
	p.stopped.Store(true)
	_ = p.Signal(syscall.SIGTERM) // fails only if it has exited
	select {
	case <-p.done:
	case <-time.After(15 * time.Second):
		p.Kill()
	}
}

// Output is what the process has written so far.
func (p *Process) Output() string {
	log, err := os.ReadFile(p.Log)
	if err != nil {
		return err.Error()
	}
	return string(log[min(p.offset, int64(len(log))):])
}

// Await is like the function [Await], but gives up at once, quoting the log, if the process exits.
func (p *Process) Await(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.done:
			cancel(fmt.Errorf("it ended with %s", p.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := Await(ctx, p.name, timeout, try); err != nil {
		return fmt.Errorf("%w\n%s ends:\n%s", err, p.Log, tail(p.Output()))
	}
	return nil
}

func tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}

// Await calls try until it returns nil. On a time-out the error names what was awaited, and quotes try's last error.
func Await(ctx context.Context, what string, timeout time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not within %s", timeout))
	defer cancel()
	if err := poll.Until(ctx, 100*time.Millisecond, try); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// Run runs a program to its end and returns its standard output. An error quotes its standard error.
func Run(ctx context.Context, program string, args ...string) (string, error) {
	return output(exec.CommandContext(ctx, program, args...))
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}
