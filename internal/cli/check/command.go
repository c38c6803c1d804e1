// Package check is "kubectl podptr check", which says why etcd refuses a peer.
//
// It works in three steps: gather what the API, DNS and the log say into an inquiry, diagnose
// that without further I/O, and print the report.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/cli/terminal"
)

// The exit codes other than 0.
const (
	exitRefused   = 1
	exitUnchecked = 2
)

type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string { return e.message }
func (e exitError) ExitCode() int { return e.code }

func unchecked(err error) error { return exitError{exitUnchecked, terminal.Escape(err.Error())} }

// options is the command line.
type options struct {
	service, cert, secret, log, dns, output string
}

// NewCommand returns the check command. Its errors have an ExitCode method, and no text where the
// report has said all.
func NewCommand(connector connect.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "check SERVICE",
		Short: "Explain why etcd refuses a peer, and how to fix it",
		Long: `Ask every cluster DNS replica about each pod of etcd's headless Service, and judge the
answers against the peer certificate as etcd does. Nothing is changed, and podptr need not be
installed. Without --cert or --secret, the certificate is the one that the pods mount.

Exits with 0 if etcd would accept every member, 1 if not, and 2 if that could not be checked.`,
		Example: `  # Check the members of the Service etcd in the namespace db
  kubectl podptr check etcd -n db

  # Try a certificate before rolling it out
  kubectl podptr check etcd -n db --cert peer.crt

  # Explain the refusals in a member's log too
  kubectl logs -n db etcd-0 | kubectl podptr check etcd -n db --log -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.complete(cmd, args); err != nil {
				return usageError(cmd, err)
			}
			return run(cmd.Context(), o, connector, streams)
		},
	}
	cmd.SetFlagErrorFunc(usageError)
	f := cmd.Flags()
	f.StringVar(&o.cert, "cert", "", "the peer certificate's `FILE`, in PEM, DER or base64 (- for standard input)")
	f.StringVar(&o.secret, "secret", "", "the Secret that holds the peer certificate, as `NAME[:KEY]`")
	f.StringVar(&o.log, "log", "", "a `FILE` of etcd's log, whose refusals to explain (- for standard input)")
	f.StringVar(&o.dns, "dns", "", "ask the DNS server at `HOST:PORT`, over TCP, in place of the cluster's replicas")
	f.StringVarP(&o.output, "output", "o", "", "print the report in another `FORMAT`: json")
	return cmd
}

func usageError(cmd *cobra.Command, err error) error {
	return unchecked(fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help"))
}

func (o *options) complete(cmd *cobra.Command, args []string) (err error) {
	if len(args) != 1 {
		return fmt.Errorf("want the name of one Service, got %d arguments", len(args))
	}
	o.service = args[0]
	if kind, name, ok := strings.Cut(args[0], "/"); ok {
		if kind != "svc" && kind != "service" && kind != "services" {
			return fmt.Errorf("%q is no Service: name etcd's headless Service, and its namespace with -n", args[0])
		}
		o.service = name
	}
	// An unset shell variable must not quietly turn into another check.
	for _, name := range []string{"cert", "secret", "log", "dns"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	switch {
	case o.cert != "" && o.secret != "":
		return errors.New("give --cert or --secret, not both")
	case o.cert == "-" && o.log == "-":
		return errors.New("--cert and --log cannot both read standard input")
	case o.output != "" && o.output != "json":
		return fmt.Errorf("unknown output format %q: only json is allowed", o.output)
	case o.dns != "":
		o.dns, err = hostPort(o.dns)
	}
	return err
}

// hostPort adds port 53 to a server given without one.
func hostPort(server string) (string, error) {
	bare := strings.Trim(server, "[]")
	if _, err := netip.ParseAddr(bare); err == nil || !strings.Contains(server, ":") {
		return net.JoinHostPort(bare, "53"), nil
	}
	host, port, err := net.SplitHostPort(server)
	if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 {
		return "", fmt.Errorf("--dns %q is not HOST:PORT", server)
	}
	return net.JoinHostPort(cmp.Or(host, "localhost"), port), nil
}

func run(ctx context.Context, o options, connector connect.Connector, streams genericiooptions.IOStreams) error {
	in, err := gather(ctx, o, connector, streams.In)
	if err != nil {
		return unchecked(err)
	}
	r := diagnose(in)
	write := r.writeText
	if o.output == "json" {
		write = r.writeJSON
	}
	if err := write(streams.Out); err != nil {
		return unchecked(err)
	}
	if r.count(severityError) > 0 {
		return exitError{code: exitRefused}
	}
	if pending := r.pending(); len(pending) > 0 {
		return unchecked(fmt.Errorf("could not check %s: no address yet", strings.Join(pending, ", ")))
	}
	return nil
}

// Findings checks one Service as the command does without flags, and returns what it found, errors
// first. An error means that it could not check.
func Findings(ctx context.Context, cluster connect.Cluster, namespace, service string) ([]Finding, error) {
	cluster.Namespace = namespace
	in, err := gather(ctx, options{service: service}, func() (connect.Cluster, error) { return cluster, nil }, nil)
	if err != nil {
		return nil, err
	}
	return diagnose(in).Findings, nil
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
