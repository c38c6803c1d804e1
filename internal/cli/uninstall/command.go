// Package uninstall is the command that brings the cluster's own CoreDNS back.
package uninstall

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/cli/installation"
)

// NewCommand returns the uninstall command.
func NewCommand(connector connect.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Bring the cluster's own CoreDNS back, and remove what install made",
		Long: `Scale the cluster's own CoreDNS back up. Once its pods answer, delete the Deployment
and ConfigMap coredns-podptr. If they do not, podptr stays.

The namespace is kube-system unless -n names another.`,
		Example: "  kubectl podptr uninstall --timeout 10m",
		Args:    cobra.NoArgs,
	}
	timeout := cmd.Flags().Duration("timeout", installation.DefaultTimeout, "How long to wait for the cluster's own CoreDNS")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return installation.WithCluster(cmd, connector, *timeout, streams.Out, func(ctx context.Context, c *installation.Cluster) error {
			return Run(ctx, c)
		})
	}
	return cmd
}
