package install

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/connect"
	"github.com/podptr/podptr/internal/version"
)

const defaultTimeout = 3 * time.Minute

// NewCommand returns the install command.
func NewCommand(connector connect.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install --image REF",
		Short: "Replace cluster DNS with a CoreDNS that has podptr, or upgrade it",
		Long: `Copy the cluster's CoreDNS ConfigMap and Deployment as coredns-podptr, with podptr
in the Corefile. Once the new pods answer, scale the cluster's own CoreDNS to 0.
A failure, a time-out or Ctrl-C undoes every change.

Run it again to change the image, to pick up changes to the cluster's own Corefile,
or to finish an install that was killed. podptr's options in the copy are kept.

The namespace is kube-system unless -n names another.`,
		Example: `  # Install or upgrade
  kubectl podptr install --image registry.example.org/podptr:` + version.Tag + `

  # Write the manifests for GitOps, and change nothing
  kubectl podptr install --image registry.example.org/podptr:` + version.Tag + ` --dry-run > podptr.yaml`,
		Args: cobra.NoArgs,
	}
	image := cmd.Flags().String("image", "", "The image of CoreDNS with podptr (required)")
	dryRun := cmd.Flags().Bool("dry-run", false, "Print the manifests and change nothing")
	timeout := cmd.Flags().Duration("timeout", defaultTimeout, "How long to wait before undoing the install")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *image == "" || strings.ContainsFunc(*image, unicode.IsSpace) || strings.Contains(*image, "://") {
			return fmt.Errorf("--image is %q, but must name an image, such as registry.example.org/podptr:%s", *image, version.Tag)
		}
		if *dryRun {
			return withCluster(cmd, connector, *timeout, streams.ErrOut, func(ctx context.Context, c *Cluster) error {
				return c.DryRun(ctx, *image, streams.Out)
			})
		}
		return withCluster(cmd, connector, *timeout, streams.Out, func(ctx context.Context, c *Cluster) error {
			return c.Install(ctx, *image)
		})
	}
	return cmd
}

// NewUninstallCommand returns the uninstall command.
func NewUninstallCommand(connector connect.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Bring the cluster's own CoreDNS back, and remove what install made",
		Long: `Scale the cluster's own CoreDNS back up. Once its pods answer, delete the Deployment
and ConfigMap coredns-podptr. If they do not, podptr stays.

The namespace is kube-system unless -n names another.`,
		Example: "  kubectl podptr uninstall --timeout 10m",
		Args:    cobra.NoArgs,
	}
	timeout := cmd.Flags().Duration("timeout", defaultTimeout, "How long to wait for the cluster's own CoreDNS")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withCluster(cmd, connector, *timeout, streams.Out, func(ctx context.Context, c *Cluster) error {
			return c.Uninstall(ctx)
		})
	}
	return cmd
}

// NewStatusCommand returns the status command.
func NewStatusCommand(connector connect.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show each DNS replica's version and sync, and drift from the cluster's own Corefile",
		Long: `Show each DNS replica's version and sync, and any drift from the cluster's own Corefile.
The exit code is 0 if podptr is installed, synced and without drift, and 1 otherwise.

The namespace is kube-system unless -n names another.`,
		Example: "  kubectl podptr status --context production",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withCluster(cmd, connector, defaultTimeout, streams.ErrOut, func(ctx context.Context, c *Cluster) error {
				return c.Status(ctx, streams.Out)
			})
		},
	}
}

// withCluster runs do until the time-out or a signal. A second signal ends the process.
func withCluster(cmd *cobra.Command, connector connect.Connector, timeout time.Duration, log io.Writer, do func(context.Context, *Cluster) error) error {
	if timeout <= 0 {
		return fmt.Errorf("--timeout is %s, but must be positive", timeout)
	}
	cluster, err := connector()
	if err != nil {
		return err
	}

	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not stop the work half-way
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()

	// Not the context's namespace, which is where the user works and not where DNS runs.
	namespace := metav1.NamespaceSystem
	if cluster.NamespaceGiven {
		namespace = cluster.Namespace
	}
	return do(ctx, &Cluster{Client: cluster.Client, Dial: cluster.Dial, Namespace: namespace, Log: log})
}
