package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/cli/replica"
)

// parallelScrapes spares the API server in clusters with many replicas.
const parallelScrapes = 8

// Run describes each replica of cluster DNS and how the installation stands.
// It returns an error unless podptr is installed and all is well. It changes nothing.
func Run(ctx context.Context, c *installation.Cluster, out io.Writer) error {
	s, err := c.Load(ctx)
	if err != nil {
		return err
	}
	problems, err := printReplicas(ctx, c, s, out)
	if err != nil {
		return err
	}
	if !s.Installed() {
		return errors.New(`nothing was installed by "kubectl podptr install"`)
	}

	if s.Deployment == nil || s.ConfigMap == nil || s.Stock != nil && installation.Replicas(s.Stock) > 0 {
		problems = append(problems, errors.New("the installation is unfinished, or stock was scaled up again; run install or uninstall"))
	}
	switch p, err := c.Plan(ctx, s); {
	case err != nil:
		problems = append(problems, err)
	case s.ConfigMap == nil:
	case p.Drift() == "":
		fmt.Fprintf(out, "\nThe Corefile is in step with ConfigMap %s.\n", p.StockSource.ConfigMap)
	default:
		fmt.Fprintf(out, "\n%s", p.Drift())
		problems = append(problems, fmt.Errorf("the Corefile has drifted from ConfigMap %s; run install to copy it again", p.StockSource.ConfigMap))
	}
	return errors.Join(problems...)
}

func printReplicas(ctx context.Context, c *installation.Cluster, s *installation.State, out io.Writer) (problems []error, err error) {
	list, err := replica.List(ctx, c.Client, s.Service)
	if err != nil {
		return nil, err
	}
	list = slices.DeleteFunc(list, func(r replica.Replica) bool { return r.Pod.Labels[installation.LabelRole] == installation.RoleTrial })
	if len(list) == 0 {
		return []error{errors.New("no pod serves cluster DNS")}, nil
	}
	rows, problems := make([]string, len(list)), make([]error, len(list))
	var group errgroup.Group
	group.SetLimit(parallelScrapes)
	for i, r := range list {
		group.Go(func() error {
			rows[i], problems[i] = describe(ctx, c, r)
			return nil
		})
	}
	_ = group.Wait() // errors are in problems

	table := printers.GetNewTabWriter(out)
	fmt.Fprintf(table, "POD\tREADY\tVERSION\tPODPTR\tMEMBERS\n%s\n", strings.Join(rows, "\n"))
	return problems, table.Flush()
}

// describe returns a replica's row of the table, and what is wrong with it.
func describe(ctx context.Context, c *installation.Cluster, r replica.Replica) (string, error) {
	f, _ := r.Corefile(ctx, c.Client) // without it, the metrics port is guessed
	m, err := r.Metrics(ctx, c.Dial, f)
	release, sync, members := cmp.Or(m.Version, "unknown"), "synced", "-"
	if strings.Contains(m.Revision, "-podptr.") {
		release = m.Revision
	}
	switch {
	case err != nil:
		sync = "unknown"
	case !m.Podptr:
		sync, err = "absent", fmt.Errorf("pod %s runs without podptr", r.Pod.Name)
	case !m.Synced:
		sync, err = "syncing", fmt.Errorf("podptr in pod %s has not synced; its log says why", r.Pod.Name)
	case !m.WatchHealthy:
		sync, err = "stale", fmt.Errorf("podptr in pod %s has lost its watch; its log says why", r.Pod.Name)
	case !r.Ready():
		err = fmt.Errorf("pod %s is not ready", r.Pod.Name)
	}
	if m.Synced {
		members = strconv.Itoa(m.Members)
	}
	return fmt.Sprintf("%s\t%t\t%s\t%s\t%s", r.Pod.Name, r.Ready(), release, sync, members), err
}
