// Package dnscmd is what install, configure, status and uninstall share: their flags, their rights, and how they refuse and warn.
package dnscmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Env is the cluster that a command works on, with what the user has said about it.
type Env struct {
	kube.Cluster
	Where clusterdns.Where
	Log   io.Writer // gets each step and warning
	// Force turns the refusals that allow it into warnings.
	Force bool
}

// Describe reads cluster DNS and any standalone podptr, starting where the user has said.
func (c *Env) Describe(ctx context.Context) *clusterdns.Describer {
	return clusterdns.Describe(ctx, c.Cluster, c.Where)
}

// Logf tells the user one thing.
func (c *Env) Logf(format string, args ...any) {
	fmt.Fprintln(c.Log, cmdutil.EscapeLines(fmt.Sprintf(format, args...)))
}

// Warn tells the user of each warning.
func (c *Env) Warn(warnings []remedy.Problem) {
	for _, w := range warnings {
		c.Logf("Warning: %s", w)
	}
}

// Guard returns the refusals as one error, so that the user can mend all at once. It is nil if there are none, or if --force overrides them.
func (c *Env) Guard(refusals []remedy.Problem) error {
	var texts []string
	for _, p := range refusals {
		if c.Force && p.Forceable {
			c.Logf("Warning: going ahead because of --force, although %s", p.Cause)
		} else {
			texts = append(texts, p.String())
		}
	}
	switch {
	case len(texts) == 0:
		return nil
	case remedy.Forceable(refusals):
		texts = append(texts, "--force goes ahead all the same")
	}
	return errors.New(strings.Join(texts, "\n"))
}

// Transact is [txn.Transact] on this cluster.
func (c *Env) Transact(ctx context.Context, s *clusterdns.Objects, command string, steps func(*txn.Journal) error) error {
	return txn.Transact(ctx, c.Cluster, c.Logf, s, command, steps)
}

// TellOfNamespace says how to remove the standalone's namespace, if install has made that and its Service has gone.
func (c *Env) TellOfNamespace(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	core, name := c.Client.CoreV1(), clusterdns.StandaloneName
	_, serviceErr := core.Services(name).Get(ctx, name, metav1.GetOptions{})
	if namespace, err := core.Namespaces().Get(ctx, name, metav1.GetOptions{}); err == nil && clusterdns.MadeByInstall(namespace) && apierrors.IsNotFound(serviceErr) {
		c.Logf("%s", remedy.Text(remedy.NamespaceStays(c.CommandLine)))
	}
}
