package dnscmd

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/kube"
)

const defaultTimeout = 3 * time.Minute

// SelectionHelp ends the help of each command that has [Flags].
const SelectionHelp = `Cluster DNS is looked for in kube-system, and then in the other namespaces. -n and
--service name it.`

// Flags are those that all commands on cluster DNS have.
type Flags struct {
	service string
	timeout time.Duration
	force   bool
}

// AddFlags gives cmd the shared flags. timeoutUsage says what the time-out does there.
func AddFlags(cmd *cobra.Command, timeoutUsage string) *Flags {
	f := &Flags{}
	cmd.Flags().StringVar(&f.service, "service", "", "The Service of cluster DNS, as NAME or NAMESPACE/NAME (default: search for it)")
	cmd.Flags().DurationVar(&f.timeout, "timeout", defaultTimeout, timeoutUsage)
	return f
}

// WithForce adds the flag of the commands that write.
func (f *Flags) WithForce(cmd *cobra.Command) *Flags {
	cmd.Flags().BoolVar(&f.force, "force", false, "Go ahead in spite of a manager's marks, or of what you may not read; lose edits to the live Corefile; remove a standalone that is in use")
	return f
}

// Run connects, and runs do until the time-out or a signal.
func (f *Flags) Run(cmd *cobra.Command, connector kube.Connector, log io.Writer, do func(context.Context, *Env) error) error {
	if f.timeout <= 0 {
		return fmt.Errorf("--timeout is %s, but must be positive", f.timeout)
	}
	cluster, err := connector()
	if err != nil {
		return err
	}
	c := &Env{Cluster: cluster, Selection: clusterdns.Selection{Service: f.service}, Force: f.force, Log: log}
	if cluster.NamespaceGiven { // not the context's, which is where the user works and not where DNS runs
		c.Selection.Namespace = cluster.Namespace
	}
	if namespace, name, ok := strings.Cut(f.service, "/"); ok {
		if namespace == "" || name == "" || cluster.NamespaceGiven && namespace != cluster.Namespace {
			return fmt.Errorf("--service is %q, but must be NAME or NAMESPACE/NAME, and agree with -n", f.service)
		}
		c.Selection = clusterdns.Selection{Namespace: namespace, Service: name}
	}
	ctx, cancel := cmdutil.InterruptContext(cmd.Context(), f.timeout)
	defer cancel()
	return do(ctx, c)
}
