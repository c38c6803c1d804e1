// Package configure is the command that changes podptr's options in an installation.
package configure

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/kube"
)

// NewCommand returns the configure command.
func NewCommand(connector kube.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "configure [--set LINE]... [--unset LINE]...",
		Short: "Set and remove podptr's options, and try them before they go live",
		Long: `Change podptr's options in the Corefile that install made. The result is tried in a pod
that gets no queries, and then rolled out. A failure, a time-out or Ctrl-C rolls it back.

--set takes one line of the stanza. An option that has a list gains the items, and any
other is replaced. --unset takes an option's name, or a whole line to remove just those
items. Every --unset comes before every --set.

` + dnscmd.SelectionHelp,
		Example: `  # Also name the members of Service etcd in namespace db as *.etcd.db.svc
  kubectl podptr configure --set 'alias svc db/etcd'

  # Show what going back to the default wait would change
  kubectl podptr configure --unset wait --dry-run`,
		Args: cobra.NoArgs,
	}
	set := cmd.Flags().StringArray("set", nil, "An option to set, such as 'assume db/etcd'")
	unset := cmd.Flags().StringArray("unset", nil, "An option to remove, such as wait, or items of one, such as 'assume db/etcd'")
	dryRun := cmd.Flags().Bool("dry-run", false, "Print the diff and change nothing")
	flags := dnscmd.AddFlags(cmd, "How long to wait before rolling back the change").WithForce(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		edits, err := corefile.ParseEdits(*set, *unset)
		if err != nil {
			return err
		}
		run := Run
		if *dryRun {
			run = DryRun
		}
		return flags.Run(cmd, connector, streams.Out, func(ctx context.Context, c *dnscmd.Env) error { return run(ctx, c, edits) })
	}
	return cmd
}
