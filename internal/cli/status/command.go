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
	"github.com/podptr/podptr/internal/cli/installation"
)

// NewCommand returns the status command.
func NewCommand(connector cmdutil.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each DNS replica, and anything that is or will be wrong with them",
		Long: `Show each DNS replica's version, sync and waits, and any trouble with its remedy: no
pod that serves, a pod that crashes, a Corefile on which the next pod would not start,
pods without podptr, or drift from the cluster's own Corefile. It changes nothing.

It works whether podptr came from install, Helm or deploy/standalone. The exit code is 0
if podptr runs and there is no trouble, and 1 otherwise.

` + installation.WhereHelp,
		Example: `  kubectl podptr status
  kubectl podptr status --context production -o json`,
		Args: cobra.NoArgs,
	}
	output := cmd.Flags().StringP("output", "o", "text", "The format: text or json")
	flags := installation.AddFlags(cmd, "How long to wait for the replicas")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		write, ok := map[string]func(*Report, io.Writer) error{"text": (*Report).WriteText, "json": (*Report).WriteJSON}[*output]
		if !ok {
			return fmt.Errorf("--output is %q, but must be text or json", *output)
		}
		return flags.Run(cmd, connector, streams.ErrOut, func(ctx context.Context, c *installation.Cluster) error {
			report, err := Inspect(ctx, c)
			if err != nil {
				return err
			}
			return errors.Join(write(report, streams.Out), report.Err())
		})
	}
	return cmd
}
