// Package uninstall is the command that brings the original CoreDNS back.
package uninstall

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/kube"
)

// NewCommand returns the uninstall command.
func NewCommand(connector kube.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Bring the original CoreDNS back, and remove what install made",
		Long: `Scale the original CoreDNS back up. Once its pods answer, delete the Deployment
and ConfigMap coredns-podptr. If they do not, podptr stays. It also brings the original
CoreDNS back after coredns-podptr was deleted in some other way.

Where podptr runs beside cluster DNS, delete the objects that install --standalone made,
but for the namespace. It refuses while a pod or workload names podptr, a zone is forwarded
to it, or queries arrive, and if it cannot tell.

` + dnscmd.SelectionHelp,
		Example: `  kubectl podptr uninstall --dry-run
  kubectl podptr uninstall --timeout 10m`,
		Args: cobra.NoArgs,
	}
	flags := dnscmd.AddFlags(cmd, "How long to wait for the original CoreDNS").WithForce(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "List what would be deleted, and every pod and workload that depends on the standalone, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *dryRun {
			return flags.Run(cmd, connector, streams.Out, DryRun)
		}
		return flags.Run(cmd, connector, streams.Out, Run)
	}
	return cmd
}
