// Package cli is the kubectl plugin: its root command, to which each subpackage adds one.
package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/configure"
	"github.com/podptr/podptr/internal/cli/etcd/check"
	"github.com/podptr/podptr/internal/cli/etcd/jointest"
	"github.com/podptr/podptr/internal/cli/install"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/status"
	"github.com/podptr/podptr/internal/cli/uninstall"
	"github.com/podptr/podptr/internal/version"
)

// Run executes a command line and returns the exit code: an error's own if it has one, or else 1.
func Run(args []string, streams genericiooptions.IOStreams) int {
	return run(context.Background(), args, streams, kube.ConnectorFor)
}

func run(ctx context.Context, args []string, streams genericiooptions.IOStreams, connectorFor func(*genericclioptions.ConfigFlags) kube.Connector) int {
	root := newRoot(streams, connectorFor)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		fmt.Fprintln(streams.ErrOut, "error:", cmdutil.EscapeLines(err.Error()))
	}
	var coded interface{ ExitCode() int }
	if errors.As(err, &coded) {
		return coded.ExitCode()
	}
	return 1
}

func newRoot(streams genericiooptions.IOStreams, connectorFor func(*genericclioptions.ConfigFlags) kube.Connector) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-podptr",
		Short: "Manage podptr, the CoreDNS plugin that names a pod in reverse DNS from its first packet",
		Example: `  # Replace cluster DNS with a CoreDNS that has podptr
  kubectl podptr install --image registry.example.org/podptr:` + version.Tag + `

  # Bring the original CoreDNS back
  kubectl podptr uninstall`,
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl podptr"},
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		SilenceErrors:     true,
		SilenceUsage:      true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)

	flags := genericclioptions.NewConfigFlags(true)
	flags.AddFlags(root.PersistentFlags())
	connector := connectorFor(flags)
	root.AddCommand(
		check.NewCommand(connector, streams),
		jointest.NewCommand(connector, streams),
		install.NewCommand(connector, streams),
		configure.NewCommand(connector, streams),
		uninstall.NewCommand(connector, streams),
		status.NewCommand(connector, streams),
	)
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version of this command",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Fprintln(streams.Out, version.Tag) },
	})
	addCompletions(root, flags, connector)
	return root
}
