// Command kubectl-podptr is the kubectl plugin that installs, inspects and removes podptr.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the credentials that kubectl accepts

	"github.com/podptr/podptr/internal/version"
)

// subcommands is filled by the file of each command.
var subcommands []func(*genericclioptions.ConfigFlags, genericiooptions.IOStreams) *cobra.Command

func main() {
	os.Exit(run(os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}

// run executes a command line and returns the exit code: an error's own if it has one, or else 1.
func run(args []string, streams genericiooptions.IOStreams) int {
	root := newRoot(streams)
	root.SetArgs(args)
	err := root.Execute()
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		fmt.Fprintln(streams.ErrOut, "error:", err)
	}
	var coded interface{ ExitCode() int }
	if errors.As(err, &coded) {
		return coded.ExitCode()
	}
	return 1
}

func newRoot(streams genericiooptions.IOStreams) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-podptr",
		Short: "Manage podptr, the CoreDNS plugin that names a pod in reverse DNS from its first packet",
		Example: `  # Replace cluster DNS with a CoreDNS that has podptr
  kubectl podptr install --image registry.example.org/podptr:` + version.Tag + `

  # Bring the cluster's own CoreDNS back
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
	for _, newCommand := range subcommands {
		root.AddCommand(newCommand(flags, streams))
	}
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version of this command",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Fprintln(streams.Out, version.Tag) },
	})
	return root
}
