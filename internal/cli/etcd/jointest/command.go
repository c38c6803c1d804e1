// Package jointest is "kubectl podptr test", which has real etcd members join from several nodes of the
// user's cluster, and reports whether etcd refused any.
package jointest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// defaultImage is from the etcd project's own registry.
const defaultImage = "gcr.io/etcd-development/etcd:v3.6.16"

// options is the command line.
type options struct {
	image, clusterDomain, dns string
	output                    *cmdutil.Output
	overrides                 cmdutil.Overrides
	nodes                     int
	timeout                   time.Duration
}

// NewCommand returns the test command. Its errors have an ExitCode method.
func NewCommand(connector kube.Connector, streams genericiooptions.IOStreams) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "test",
		Short: "Have real etcd members join from several nodes, and see whether any is refused",
		Long: `Start a throwaway etcd whose peer certificate has only a wildcard name, and have a new member
join it from each of several other nodes. podptr need not be installed: run this before install to
see the fault, and after it to see that the fault has gone. One more member then measures how late
the kubelet may report an address on this cluster.

It works in a namespace of its own unless -n names one, and removes all that it made, also after
a failure or Ctrl-C. What a killed run left is removed by the next.

Exits with 0 if every member joined on its first start, 1 if any was refused, and 2 if that could
not be tested.`,
		Example: `  # Join from up to three nodes
  kubectl podptr test

  # Through a standalone podptr that pods name in their dnsConfig
  kubectl podptr test --dns "$(kubectl -n podptr get service podptr -o jsonpath={.spec.clusterIP})"

  # Under the policies of the namespace db, with an image from your own registry
  kubectl podptr test -n db --etcd-image registry.example.org/etcd:v3.6.16`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.complete(cmd, args); err != nil {
				return cmdutil.UsageError(cmd, err)
			}
			return run(cmd.Context(), o, connector, streams)
		},
	}
	cmd.SetFlagErrorFunc(cmdutil.UsageError)
	f := cmd.Flags()
	f.StringVar(&o.image, "etcd-image", defaultImage, "the `REF` of an image with etcd 3.4 or later on its PATH")
	f.IntVar(&o.nodes, "nodes", 3, "join from up to `N` nodes other than the first member's")
	f.DurationVar(&o.timeout, "timeout", 3*time.Minute, "how long to test before giving up and cleaning up")
	f.StringVar(&o.clusterDomain, "cluster-domain", "", "the cluster's `DOMAIN` (default: the one in the Corefile, or else "+clusterdns.DefaultDomain+")")
	f.StringVar(&o.dns, "dns", "", "have the test's pods ask this IP `ADDRESS`, through their dnsConfig (default: cluster DNS)")
	cmdutil.AddOverridesFlag(cmd, &o.overrides)
	o.output = cmdutil.AddOutputFlag(cmd)
	return cmd
}

func (o *options) complete(cmd *cobra.Command, args []string) error {
	switch addr, err := netip.ParseAddr(o.dns); {
	case len(args) > 0:
		return fmt.Errorf("unexpected argument %q: the test brings its own etcd, and -n names a namespace for it", args[0])
	case o.nodes < 1:
		return fmt.Errorf("--nodes is %d, but must be at least 1", o.nodes)
	case o.timeout <= 0:
		return fmt.Errorf("--timeout is %s, but must be positive", o.timeout)
	case cmd.Flags().Changed("dns") && (err != nil || addr.Zone() != "" || addr.IsUnspecified()):
		return fmt.Errorf("--dns is %q, but must be an IP address without a port, as in a pod's dnsConfig", o.dns)
	}
	sample := corev1.Pod{Spec: etcdjoin.Layout{Image: defaultImage}.PodSpec(etcdjoin.SeedName, nil)}
	return cmp.Or(o.overrides.Apply(&sample.ObjectMeta, &sample.Spec), cmdutil.CheckImage(cmd, "etcd-image", defaultImage), cmdutil.CheckDomain(cmd, &o.clusterDomain), o.output.Check())
}

func run(ctx context.Context, o options, connector kube.Connector, streams genericiooptions.IOStreams) error {
	ctx, cancel := cmdutil.InterruptContext(ctx, o.timeout)
	defer cancel()

	t := &joinTest{options: o, progress: streams.Out, report: newReport()}
	write := t.report.writeText
	if o.output.JSON() {
		t.progress, write = streams.ErrOut, t.report.writeJSON
	}
	var err error
	if t.cluster, err = connector(); err == nil {
		err = t.run(ctx)
	}
	if err != nil {
		// A request that was cut short says only "context canceled".
		if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", cause, err)
		}
		t.report.Error = remedy.WithOverride(err, o.overrides).Error()
	}
	if err := write(streams.Out); err != nil {
		return cmdutil.ExitError{Code: cmdutil.ExitUnknown, Message: err.Error()}
	}
	return t.report.exit()
}
