package install

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"golang.org/x/sync/errgroup"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/podptr/podptr/internal/cli/replica"
)

// parallelScrapes spares the API server in clusters with many replicas.
const parallelScrapes = 8

// Status describes each replica of cluster DNS and how the installation stands.
// It returns an error unless podptr is installed and all is well. It changes nothing.
func (c *Cluster) Status(ctx context.Context, out io.Writer) error {
	s, err := c.load(ctx)
	if err != nil {
		return err
	}
	problems, err := c.printReplicas(ctx, s, out)
	if err != nil {
		return err
	}
	if !s.installed() {
		return errors.New(`nothing was installed by "kubectl podptr install"`)
	}

	if s.deployment == nil || s.configMap == nil || s.stock != nil && replicas(s.stock) > 0 {
		problems = append(problems, errors.New("the installation is unfinished, or stock was scaled up again; run install or uninstall"))
	}
	switch p, err := c.plan(ctx, s); {
	case err != nil:
		problems = append(problems, err)
	case s.configMap == nil:
	case p.drift() == "":
		fmt.Fprintf(out, "\nThe Corefile is in step with ConfigMap %s.\n", p.stockSource.ConfigMap)
	default:
		fmt.Fprintf(out, "\n%s", p.drift())
		problems = append(problems, fmt.Errorf("the Corefile has drifted from ConfigMap %s; run install to copy it again", p.stockSource.ConfigMap))
	}
	return errors.Join(problems...)
}

func (c *Cluster) printReplicas(ctx context.Context, s *state, out io.Writer) (problems []error, err error) {
	list, err := replica.List(ctx, c.Client, s.service)
	if err != nil {
		return nil, err
	}
	list = slices.DeleteFunc(list, func(r replica.Replica) bool { return r.Pod.Labels[labelRole] == roleTrial })
	if len(list) == 0 {
		return []error{errors.New("no pod serves cluster DNS")}, nil
	}
	rows, problems := make([]string, len(list)), make([]error, len(list))
	var group errgroup.Group
	group.SetLimit(parallelScrapes)
	for i, r := range list {
		group.Go(func() error {
			rows[i], problems[i] = c.describe(ctx, r)
			return nil
		})
	}
	_ = group.Wait() // errors are in problems

	table := printers.GetNewTabWriter(out)
	fmt.Fprintf(table, "POD\tREADY\tVERSION\tPODPTR\tMEMBERS\n%s\n", strings.Join(rows, "\n"))
	return problems, table.Flush()
}

// describe returns a replica's row of the table, and what is wrong with it.
func (c *Cluster) describe(ctx context.Context, r replica.Replica) (string, error) {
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

// drift returns a diff from the present copy to the one that Install would write, or "".
func (p *plan) drift() string {
	have, want := p.configMap, p.newConfigMap
	keys := slices.Concat(slices.Collect(maps.Keys(have.Data)), slices.Collect(maps.Keys(want.Data)))
	slices.Sort(keys)
	var out strings.Builder
	for _, key := range slices.Compact(keys) {
		if key == p.stockSource.Key && p.inStep {
			continue
		}
		_ = difflib.WriteUnifiedDiff(&out, difflib.UnifiedDiff{ // a Builder does not fail
			A: lines(have.Data[key]), FromFile: key + " in " + name,
			B: lines(want.Data[key]), ToFile: key + " from " + p.stockSource.ConfigMap,
			Context: 2,
		})
	}
	if !maps.EqualFunc(have.BinaryData, want.BinaryData, bytes.Equal) {
		out.WriteString("The binary data differs.\n")
	}
	return out.String()
}

func lines(text string) []string { return difflib.SplitLines(strings.TrimSuffix(text, "\n")) }
