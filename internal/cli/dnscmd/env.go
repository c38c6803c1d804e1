// Package dnscmd is what install, configure, status and uninstall share: their flags, their rights, and how they refuse and warn.
package dnscmd

import (
	"context"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/deploy"
	"github.com/podptr/podptr/internal/cli/deploy/txn"
	"github.com/podptr/podptr/internal/cli/health"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/cli/remedy"
)

// Env is the cluster that a command works on, with what the user has said about it.
type Env struct {
	kube.Cluster
	Selection clusterdns.Selection
	Log       io.Writer // gets each step and warning
	// Force turns the refusals that allow it into warnings.
	Force bool
}

// Load reads cluster DNS and any standalone podptr, starting where the user has said. It warns of what the user may not read.
func (c *Env) Load(ctx context.Context, scope clusterdns.Scope) (*clusterdns.Snapshot, error) {
	snapshot, err := clusterdns.Load(ctx, c.Cluster, c.Selection, scope)
	if err == nil {
		c.Warn(health.Forbidden(snapshot))
	}
	return snapshot, err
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

// Guard returns the refusals as one error, so that the user can fix all at once. It is nil if there are none, or if --force overrides them.
func (c *Env) Guard(snapshot *clusterdns.Snapshot, refusals []deploy.Refusal) error {
	var texts []string
	for i, p := range remedy.For(snapshot).Explain(refusals) {
		if c.Force && refusals[i].Forceable {
			c.Logf("Warning: going ahead because of --force, although %s", p.Cause)
		} else {
			texts = append(texts, p.String())
		}
	}
	if len(texts) > 0 && deploy.Forceable(refusals) {
		texts[len(texts)-1] += "\n  With --force, the command goes ahead anyway."
	}
	return cmdutil.Errors(texts...)
}

// Foretell is the Guard of a dry run: it warns of each refusal at which the command itself would stop.
func (c *Env) Foretell(snapshot *clusterdns.Snapshot, command string, refusals []deploy.Refusal) {
	for i, p := range remedy.For(snapshot).Explain(refusals) {
		if !refusals[i].Forceable {
			c.Logf("Warning: %s would stop here: %s", command, p)
		} else if !c.Force {
			first, rest, _ := strings.Cut(p.String(), "\n")
			c.Logf("Warning: %s would stop here: %s", command, strings.TrimSuffix(first+" (--force overrides this)\n"+rest, "\n"))
		}
	}
}

// Transact is [txn.Transact] on this cluster.
func (c *Env) Transact(ctx context.Context, s *clusterdns.Objects, command string, steps func(*txn.Journal) error) error {
	return txn.Transact(ctx, c.Cluster, c.Logf, s, command, steps)
}

// TellOfNamespace says how to remove the standalone's namespace, if that is seen to be install's and its Service has gone.
func (c *Env) TellOfNamespace(ctx context.Context) {
	core, name := c.Client.CoreV1(), clusterdns.StandaloneName
	_, serviceErr := kube.Read(ctx, "read Service "+name, func() (*corev1.Service, error) { return core.Services(name).Get(ctx, name, metav1.GetOptions{}) })
	namespace, err := kube.Read(ctx, "read namespace "+name, func() (*corev1.Namespace, error) { return core.Namespaces().Get(ctx, name, metav1.GetOptions{}) })
	switch {
	case serviceErr == nil, apierrors.IsNotFound(err):
	case err != nil:
		c.Logf("Namespace %s stays. Whether install made it is unknown: %v", name, err)
	case clusterdns.MadeByInstall(namespace) && apierrors.IsNotFound(serviceErr):
		c.Logf("%s", remedy.Text(remedy.NamespaceStays(c.CommandLine)))
	}
}
