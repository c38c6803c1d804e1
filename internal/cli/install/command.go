// Package install is the command that replaces a cluster's CoreDNS with one that has podptr.
package install

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/version"
)

// NewCommand returns the install command.
func NewCommand(connector cmdutil.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install [--image REF]",
		Short: "Replace cluster DNS with a CoreDNS that has podptr, or upgrade it",
		Long: `Copy the cluster's CoreDNS ConfigMap and Deployment as coredns-podptr, with podptr
in the Corefile. Once the new pods answer, scale the cluster's own CoreDNS to 0.
A failure, a time-out or Ctrl-C undoes every change that DNS can do without.

Run it again to change the image, to pick up changes to the cluster's own Corefile,
or to finish an install that was killed. podptr's options in the copy are kept.

` + installation.WhereHelp,
		Example: `  # Install or upgrade
  kubectl podptr install --image registry.example.org/podptr:` + version.Tag + `

  # Pick up an edit to the cluster's own Corefile, and keep the image
  kubectl podptr install

  # Write the manifests for GitOps, and change nothing
  kubectl podptr install --image registry.example.org/podptr:` + version.Tag + ` --dry-run > podptr.yaml`,
		Args: cobra.NoArgs,
	}
	image := cmd.Flags().String("image", "", "The image of CoreDNS with podptr (default: the installed one)")
	dryRun := cmd.Flags().Bool("dry-run", false, "Print the manifests and change nothing")
	flags := installation.AddFlags(cmd, "How long to wait before undoing the install").WithForce(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("image") && *image == "" || strings.ContainsFunc(*image, unicode.IsSpace) || strings.Contains(*image, "://") {
			return fmt.Errorf("--image is %q, but must name an image, such as registry.example.org/podptr:%s", *image, version.Tag)
		}
		if *dryRun {
			return flags.Run(cmd, connector, streams.ErrOut, func(ctx context.Context, c *installation.Cluster) error {
				return DryRun(ctx, c, *image, streams.Out)
			})
		}
		return flags.Run(cmd, connector, streams.Out, func(ctx context.Context, c *installation.Cluster) error {
			return Run(ctx, c, *image)
		})
	}
	return cmd
}
