// Package check is "kubectl podptr check", which says why etcd refuses a peer.
//
// Package evidence gathers the facts, package diagnose judges them, and this one prints the result.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/evidence"
	"github.com/podptr/podptr/internal/cli/kube"
)

// options is the command line.
type options struct {
	target                 evidence.Target // zero for every etcd Service
	allNamespaces          bool
	cert, secret, log, dns string
	output                 *cmdutil.Output
}

// NewCommand returns the check command. Its errors have an ExitCode method, and no text where the
// report has said all.
func NewCommand(connector kube.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "check [SERVICE | statefulset/NAME]",
		Short: "Explain why etcd refuses a peer, and how to fix it",
		Long: `Read the members' recent logs, ask their peer ports for their certificates, ask every cluster
DNS replica about each member, and judge all that as etcd does. Nothing is changed, and podptr
need not be installed. Without a name, every etcd Service is checked and summed up in a table.

Exits with 0 if etcd accepts every member and logs no failure now, 1 if not, and 2 if that
could not be checked.`,
		Example: `  # Check the members of the Service etcd in the namespace db
  kubectl podptr check etcd -n db

  # Check every etcd in the cluster
  kubectl podptr check -A

  # Try a certificate before rolling it out
  kubectl podptr check statefulset/etcd -n db --cert peer.crt

  # Explain the refusals in a saved log
  kubectl podptr check etcd -n db --log etcd-0.log`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.complete(cmd, args); err != nil {
				return cmdutil.UsageError(cmd, err)
			}
			return run(cmd.Context(), o, connector, streams)
		},
	}
	cmd.SetFlagErrorFunc(cmdutil.UsageError)
	f := cmd.Flags()
	f.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "check every etcd Service in the cluster")
	f.StringVar(&o.cert, "cert", "", "the peer certificate's `FILE`, in PEM, DER or base64 (- for standard input)")
	f.StringVar(&o.secret, "secret", "", "the Secret that holds the peer certificate, as `NAME[:KEY]`")
	f.StringVar(&o.log, "log", "", "a `FILE` of etcd's log, to explain in place of the members' recent logs (- for standard input)")
	f.StringVar(&o.dns, "dns", "", "ask the DNS server at `HOST:PORT`, over TCP, in place of the cluster's replicas")
	o.output = cmdutil.AddOutputFlag(cmd)
	return cmd
}

func (o *options) complete(cmd *cobra.Command, args []string) (err error) {
	if len(args) > 1 {
		return fmt.Errorf("want at most one Service, got %d arguments", len(args))
	}
	if len(args) == 1 {
		if o.target, err = evidence.ParseTarget(args[0]); err != nil {
			return err
		}
	}
	// An unset shell variable must not quietly turn into another check.
	for _, name := range []string{"cert", "secret", "log", "dns"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	switch {
	case len(args) == 1 && o.allNamespaces:
		return errors.New("give a name or --all-namespaces, not both")
	case len(args) == 0 && o.cert+o.secret+o.log != "":
		return errors.New("--cert, --secret and --log are about one Service: name it")
	case o.cert != "" && o.secret != "":
		return errors.New("give --cert or --secret, not both")
	case o.cert == "-" && o.log == "-":
		return errors.New("--cert and --log cannot both read standard input")
	case o.output.Check() != nil:
		return o.output.Check()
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
