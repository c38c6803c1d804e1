// Package status is the command that says whether cluster DNS with podptr is well.
package status

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/cli/installation"
)

// NewCommand returns the status command.
func NewCommand(connector connect.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show each DNS replica's version and sync, and drift from the cluster's own Corefile",
		Long: `Show each DNS replica's version and sync, and any drift from the cluster's own Corefile.
The exit code is 0 if podptr is installed, synced and without drift, and 1 otherwise.

The namespace is kube-system unless -n names another.`,
		Example: "  kubectl podptr status --context production",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return installation.WithCluster(cmd, connector, installation.DefaultTimeout, streams.ErrOut, func(ctx context.Context, c *installation.Cluster) error {
				return Run(ctx, c, streams.Out)
			})
		},
	}
}
