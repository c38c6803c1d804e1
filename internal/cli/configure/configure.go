package configure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/podptr/podptr/internal/cli/advice"
	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/installation"
	"github.com/podptr/podptr/internal/cli/manifests"
)

// Edits are changes to podptr's options.
type Edits struct{ set, unset []corefile.Option }

// ParseEdits reads the values of --set and --unset, and refuses an option that podptr would.
func ParseEdits(set, unset []string) (Edits, error) {
	var e Edits
	if len(set)+len(unset) == 0 {
		return e, errors.New("give --set or --unset, as in: kubectl podptr configure --set 'alias svc db/etcd'")
	}
	for _, line := range set {
		o, err := corefile.ParseOption(line)
		if err == nil {
			err = o.Check()
		}
		if err != nil {
			return e, fmt.Errorf("--set: %w", err)
		}
		e.set = append(e.set, o)
	}
	for _, line := range unset {
		o, err := corefile.ParseOption(line)
		if err != nil {
			return e, fmt.Errorf("--unset: %w", err)
		}
		e.unset = append(e.unset, o)
	}
	return e, nil
}

func (e Edits) apply(f *corefile.File) (_ *corefile.File, err error) {
	for _, o := range e.unset {
		if f, err = f.Unset(o); err != nil {
			return nil, fmt.Errorf("--unset: %w", err)
		}
	}
	for _, o := range e.set {
		if f, err = f.Set(o); err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
	}
	if err := f.CheckStanzas(); err != nil {
		return nil, fmt.Errorf("the Corefile would still not start: %w; set or unset that option too", err)
	}
	if err := f.CheckDomain(); err != nil {
		return nil, fmt.Errorf("%w; set the zones with %s, or with no domain", err, strings.TrimSuffix(f.Domain(), "."))
	}
	return f, nil
}

// Run makes the edits live. Even if the Corefile has them already, it sees to it that the pods do.
func Run(ctx context.Context, c *installation.Cluster, e Edits) error {
	s, target, err := prepare(ctx, c, e, installation.ToConfigure)
	if err != nil {
		return err
	}
	if err := c.Guard(installation.RefuseGitOps(s.OwnObjects(), "Instead, commit the change that is shown above; the pods reload it")); err != nil {
		return err
	}
	c.WarnOfCrowding(ctx, s.Deployment, clusterdns.Replicas(s.Deployment)+1, s.Original)
	err = c.Transact(ctx, s, "configure", func(j *installation.Journal) error { return j.Deploy(ctx, target) })
	if err == nil {
		c.Logf("Every pod of %s runs these options.", s.Name)
	}
	return err
}

// DryRun only shows what Run would change.
func DryRun(ctx context.Context, c *installation.Cluster, e Edits) error {
	_, _, err := prepare(ctx, c, e, installation.Needs{})
	return err
}

// prepare returns the installation as it is and with the edits, and prints the difference.
func prepare(ctx context.Context, c *installation.Cluster, e Edits, needs installation.Needs) (*clusterdns.Objects, *manifests.Target, error) {
	s, err := c.LoadEither(ctx, needs)
	switch {
	case err != nil:
		return nil, nil, err
	case !s.Installed():
		return nil, nil, notInstalled(c.Describe(ctx), s)
	case s.ConfigMap == nil || clusterdns.Replicas(s.Deployment) == 0:
		return nil, nil, fmt.Errorf("the installation is unfinished; first run: %s", c.Command(s.InstallCommand()))
	}
	live, err := c.ReadSource(ctx, s.Service, s.Deployment)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%w; correct it with: %s", err, c.KubectlHere("edit configmap "+s.Name))
	case live.ConfigMap != s.Name || !live.Corefile.HasPodptr():
		return nil, nil, fmt.Errorf("the pods of %s no longer get the Corefile that install made; first run: %s", s.Name, c.Command(s.InstallCommand()))
	}
	edited, err := e.apply(live.Corefile)
	if err != nil {
		return nil, nil, err
	}
	diff := manifests.Diff(live.Key+" in "+s.Name, live.Corefile.String(), live.Key+" as configured", edited.String())
	c.Logf("%s", cmp.Or(strings.TrimSuffix(diff, "\n"), "That changes nothing in the Corefile."))
	for _, warning := range clusterdns.MissingObjects(ctx, c.Client, edited) {
		c.Logf("Warning: %s.", warning)
	}
	return s, manifests.WithCorefile(s, live, edited), nil
}

// notInstalled says what to do in place of this command.
func notInstalled(dns *clusterdns.Describer, s *clusterdns.Objects) error {
	server := dns.Cluster
	if s.Standalone() {
		server = dns.Standalone
	}
	if server.HasPodptr() && !server.Installed() {
		return fmt.Errorf(`nothing was installed by "kubectl podptr install". Change podptr's options %s`, advice.For(dns).InCorefile(server))
	}
	step, _ := advice.For(dns).WayIn()
	return fmt.Errorf("nothing was installed by \"kubectl podptr install\". %s", step)
}
