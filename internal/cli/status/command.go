// Package status is the command that says whether cluster DNS with podptr is well.
package status

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/kube"
)

// NewCommand returns the status command.
func NewCommand(connector kube.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each DNS replica, which etcd members ask podptr, and any problem",
		Long: `Show each DNS replica's version, sync and holds, podptr's options, and any problem with its
fix: no pod that serves, a pod that crashes, a Corefile on which the next pod would not
start, pods without podptr, or drift from the original Corefile. Where podptr runs
beside cluster DNS, ask along the route to see whether queries reach it. It changes nothing.

It works whether podptr came from install, Helm or manifests. The exit code is 0
if podptr runs and there is no problem, and 1 otherwise.

` + dnscmd.SelectionHelp,
		Example: `  kubectl podptr status
  kubectl podptr status --wait --timeout 5m
  kubectl podptr status --context production -o json`,
		Args: cobra.NoArgs,
	}
	output := cmdutil.AddOutputFlag(cmd)
	wait := cmd.Flags().Bool("wait", false, "Look again until podptr is healthy or --timeout has passed")
	flags := dnscmd.AddFlags(cmd, "How long to wait for the replicas")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := output.Check(); err != nil {
			return err
		}
		return flags.Run(cmd, connector, streams.ErrOut, func(ctx context.Context, c *dnscmd.Env) error {
			inspect := Inspect
			if *wait {
				inspect = Await
			}
			report, err := inspect(ctx, c)
			if report == nil {
				return err
			}
			write := report.WriteText
			if output.JSON() {
				write = func(out io.Writer) error { return cmdutil.WriteJSON(out, report) }
			}
			if err != nil { // --wait has given up
				fmt.Fprintln(streams.ErrOut, "error:", err)
			}
			return errors.Join(write(streams.Out), report.Err())
		})
	}
	return cmd
}
