// Package install is the command that replaces a cluster's CoreDNS with one that has podptr, or runs one beside it.
package install

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/version"
)

// NewCommand returns the install command.
func NewCommand(connector kube.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install [--standalone] [--image REF]",
		Short: "Put podptr in place of cluster DNS or beside it, or upgrade it",
		Long: `Copy the cluster's CoreDNS ConfigMap and Deployment as coredns-podptr, with podptr
in the Corefile. Once the new pods answer, scale the original CoreDNS to 0.
After a failure, a time-out or Ctrl-C it rolls back, but never removes the last pods
that serve DNS.

With --standalone, run podptr in the namespace podptr instead, for clusters whose DNS
cannot be replaced. That never writes to cluster DNS, and ends by printing the step
that has queries reach podptr: a dnsConfig for the etcd pods or, with --route forward,
a change that has cluster DNS forward the pods' reverse zones. A new standalone is
direct-only. --route forward makes it forwarding-capable, and --route direct changes it back.

Run it again to change the image, to pick up changes to the original Corefile,
or to finish an install that was killed. podptr's options and earlier --overrides are kept.

` + dnscmd.SelectionHelp,
		Example: `  # Install or upgrade
  kubectl podptr install --image registry.example.org/podptr:` + version.Tag + `

  # On a managed cluster, such as EKS, AKS or GKE
  kubectl podptr install --standalone --image registry.example.org/podptr:` + version.Tag + `

  # Pick up an edit to the original Corefile, and keep the image
  kubectl podptr install

  # Write the manifests for GitOps, and change nothing
  kubectl podptr install --image registry.example.org/podptr:` + version.Tag + ` --dry-run > podptr.yaml`,
		Args: cobra.NoArgs,
	}
	var o Options
	cmd.Flags().StringVar(&o.Image, "image", "", "The image of CoreDNS with podptr (default: the installed one)")
	cmd.Flags().StringVar(&o.Domain, "cluster-domain", "", "With --standalone: the cluster's domain (default: the one in the Corefile of cluster DNS)")
	route := cmd.Flags().String("route", "direct", "With --standalone: the `ROUTE` that it is to serve, if that is to change. With direct, the etcd pods ask podptr; with forward, cluster DNS does")
	standalone := cmd.Flags().Bool("standalone", false, "Run podptr beside cluster DNS, and leave that as it is")
	dryRun := cmd.Flags().Bool("dry-run", false, "Print the manifests and change nothing")
	cmdutil.AddOverridesFlag(cmd, &o.Overrides)
	flags := dnscmd.AddFlags(cmd, "How long to wait before rolling back the install").WithForce(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch err := errors.Join(cmdutil.CheckImage(cmd, "image", deploy.ExampleImage), cmdutil.CheckDomain(cmd, &o.Domain), o.Overrides.Check()); {
		case err != nil:
			return err
		case o.Domain != "" && !*standalone:
			return errors.New("--cluster-domain goes with --standalone; a replacement takes the domain from the Corefile that it copies")
		case cmd.Flags().Changed("route") && !*standalone:
			return errors.New("--route goes with --standalone; a replacement gets every query")
		case *route != "direct" && *route != "forward":
			return fmt.Errorf("--route is %q, but must be direct or forward", *route)
		}
		o.Forward, o.Direct = *route == "forward", *route == "direct" && cmd.Flags().Changed("route")
		log, run := streams.Out, Run
		if *dryRun {
			log, o.DryRun = streams.ErrOut, streams.Out
		}
		if *standalone {
			run = Standalone
		}
		return flags.Run(cmd, connector, log, func(ctx context.Context, c *dnscmd.Env) error { return run(ctx, c, o) })
	}
	return cmd
}
