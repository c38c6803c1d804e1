package remedy

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file says when configure refuses, and how to change podptr's options wherever they come from.

// The steps that change options.
var (
	Configure      = NewKind("Change podptr's options:")
	UpgradeRelease = NewKind("Change podptr's options in the values of its Helm release:")
	ReplaceStanza  = NewKind("Put this in place of podptr's stanza, %s:")
)

// RefuseConfigure returns why configure would not make the edits to s, which is nil if it was not found.
func (d Judge) RefuseConfigure(s *clusterdns.Server, edits corefile.Edits) []Problem {
	const nothing = `nothing was installed by "kubectl podptr install"`
	switch unreadable := d.Unreadable(s); {
	case unreadable != nil:
		return unreadable
	case !s.MadeByInstall() && s.HasPodptr():
		return refusal(leftTo(s), d.Change(s, edits)...)
	case !s.MadeByInstall():
		return refusal(nothing, d.WayIn()...)
	}
	if unfinished := d.unfinished(s); unfinished != nil {
		return unfinished
	}
	live := s.OwnSource.Corefile
	edited, err := live.Edit(edits)
	switch {
	case err != nil:
		if _, err := live.Edit(live.Repair().Then(edits)); err != nil { // the edits are at fault
			return refusal(err.Error())
		}
		return refusal(err.Error(), d.Change(s, edits)...)
	case s.IsStandalone() && edited.PassesOnTo() != nil && len(d.disconnect()) > 0 && !listsAsForwarder(edited, d.Cluster):
		return refusal(fmt.Sprintf("forwarders must have %s: cluster DNS forwards to podptr, and would get its own queries back", d.Cluster.Service.Namespace))
	}
	p, _ := refuseGitOps(s.Objects.OwnObjects())
	if p == nil {
		return nil
	}
	p.Fix = d.Change(s, edits)
	return []Problem{*p}
}

// unfinished returns why the Corefile of what install has made cannot be edited.
func (d Judge) unfinished(s *clusterdns.Server) []Problem {
	switch o, live := s.Objects, s.OwnSource; {
	case o == nil: // a tenant cannot tell
	case o.ConfigMap == nil || clusterdns.Replicas(o.Deployment) == 0:
		return refusal("the installation is unfinished", d.reinstall(s, "finishes it")...)
	case live.Err != nil:
		return refusal(live.Err.Error(), Say("Correct that first ("+d.kubectlAt(s, "edit configmap "+o.Name)+")."))
	case live.ConfigMap != o.Name || !live.Corefile.HasPodptr():
		return refusal("the pods of "+o.Name+" no longer get the Corefile that install made", Say("Take that change back first."))
	}
	return nil
}

func listsAsForwarder(f *corefile.File, s *clusterdns.Server) bool {
	options, err := f.PodptrOptions(netip.Addr{})
	return err != nil || slices.Contains(options.Forwarders, s.Service.Namespace)
}

// Repair says how to take the faults out of the options of the podptr in s.
func (d Judge) Repair(s *clusterdns.Server) []Step { return d.Change(s, corefile.Edits{}) }

// Change says how to make edits to the options of the podptr in s. It mends the options' other faults too.
func (d Judge) Change(s *clusterdns.Server, edits corefile.Edits) []Step {
	var edited *corefile.File
	if f := s.Corefile(); f != nil && f.HasPodptr() {
		edits = f.Repair().Then(edits)
		edited, _ = f.Edit(edits) // the last case below does without
	}
	m := s.Manager()
	switch {
	case edited == nil || len(edits.Set)+len(edits.Unset) == 0:
		return []Step{Say("Correct podptr's stanza " + d.InCorefile(s) + describe(edits) + ".")}
	case s.MadeByInstall() && m.Kind != clusterdns.GitOps:
		if unfinished := d.unfinished(s); unfinished != nil {
			return unfinished[0].Explained()
		}
		return []Step{configureStep(d.Command(s, "configure"+configureFlags(edits)))}
	case s.IsStandalone() && m.Kind == clusterdns.Helm:
		values := chartValues(edited)
		command := fmt.Sprintf("-n %s upgrade %s CHART --reuse-values --set-json %s --set-json %s", s.Service.Namespace, m.Release, kube.ShellWord(values[0]), kube.ShellWord(values[1]))
		return []Step{UpgradeRelease.Step().With(d.Helm(command)).Placeholder("CHART", "the chart that you installed, and its --version if it is in a registry")}
	case s.IsStandalone() && s.Service.Labels["helm.sh/chart"] != "":
		return []Step{Say("Give podptr's chart the values " + strings.Join(chartValues(edited), " and ") + ", in the repository that it comes from.")}
	}
	return []Step{ReplaceStanza.Step(d.InCorefile(s)).With(edited.Stanza())}
}

func configureStep(command string) Step { return Configure.Step().With(command) }

func configureFlags(edits corefile.Edits) (flags string) {
	for _, o := range edits.Unset {
		flags += " --unset " + kube.ShellWord(o.String())
	}
	for _, o := range edits.Set {
		flags += " --set " + kube.ShellWord(o.String())
	}
	return flags
}

// describe returns edits in words that continue a sentence.
func describe(edits corefile.Edits) (words string) {
	for _, o := range edits.Unset {
		words += fmt.Sprintf("; take out %q", o)
	}
	for _, o := range edits.Set {
		words += fmt.Sprintf("; give it %q", o)
	}
	return words
}

// chartValues returns the two values of the standalone's chart that give podptr the stanza of f.
func chartValues(f *corefile.File) []string {
	options, zones := []string{}, []string{}
	for _, line := range f.OptionLines() {
		if words := strings.Fields(line); words[0] == "podptr" {
			zones = slices.DeleteFunc(words[1:], func(zone string) bool { return zone+"." == f.Domain() })
		} else {
			options = append(options, line)
		}
	}
	asJSON := func(list []string) string {
		text, _ := json.Marshal(list) // strings cannot fail
		return string(text)
	}
	return []string{"options=" + asJSON(options), "zones=" + asJSON(zones)}
}

// InCorefile says where an edit to the server's Corefile lasts, in words that begin with "in". It accepts nil.
func (d Judge) InCorefile(s *clusterdns.Server) string {
	source := s.Source()
	if source == nil {
		return "in the Corefile"
	}
	switch m := s.Manager(); {
	case m.Kind == clusterdns.GitOps:
		return "in the Corefile in the repository of " + m.Name
	case m.Kind == clusterdns.Helm:
		return "in the values of " + m.Name
	case m.Kind == clusterdns.Platform:
		return "in the settings of " + m.Name
	case s.IsStandalone() && !s.MadeByInstall():
		return "in the Corefile of the kustomization that Service " + s.String() + " comes from, and apply that again"
	case s.MadeByInstall() && s.OriginalSource != nil:
		return "in ConfigMap " + s.OriginalSource.ConfigMap + ", which install then copies"
	}
	return "in the Corefile (" + d.kubectlAt(s, "edit configmap "+source.ConfigMap) + ")"
}

// MissingObjects returns a warning for each namespace or Service that an option names, and that does not exist.
// It may be made later, but is more often misspelt.
func MissingObjects(missing []corefile.Reference) (warnings []Problem) {
	for _, ref := range missing {
		what := "namespace " + ref.Namespace
		if ref.Service != "" {
			what = "Service " + ref.Namespace + "/" + ref.Service
		}
		warnings = append(warnings, problem("", nil, "podptr's option %s names %s, which does not exist", ref.Option, what))
	}
	return warnings
}
