package remedy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/corefile"
	"github.com/podptr/podptr/internal/cli/kube"
)

// This file says how to change podptr's options, wherever they come from.

// Repair says how to take the faults out of the options of the podptr in s.
func (a Advisor) Repair(s *clusterdns.Server) []Step { return a.Change(s, corefile.Edits{}) }

// Change says how to make edits to the options of the podptr in s. It fixes the options' other faults too.
func (a Advisor) Change(s *clusterdns.Server, edits corefile.Edits) []Step {
	if f := s.Corefile(); f != nil && f.HasPodptr() {
		edits = f.Repair().Then(edits)
		if edited, err := f.Edit(edits); err == nil && len(edits.Set)+len(edits.Unset) > 0 {
			return a.byOwner(s).setOptions(edits, edited)
		}
	}
	return []Step{Say("Correct podptr's stanza " + a.InCorefile(s) + describe(edits) + ".")}
}

// AddForwarder says how to have the podptr in s take the pods of another server for forwarders.
func (a Advisor) AddForwarder(s, forwarder *clusterdns.Server) []Step {
	return a.Change(s, corefile.Edits{Set: []corefile.Option{s.Corefile().WithForwarder(forwarder.Service.Namespace)}})
}

func (a Advisor) upgradeRelease(s *clusterdns.Server, edited *corefile.File) Step {
	values := chartValues(edited)
	command := fmt.Sprintf("-n %s upgrade %s CHART --reuse-values --set-json %s --set-json %s", s.Service.Namespace, s.Owner.Release, kube.ShellWord(values[0]), kube.ShellWord(values[1]))
	return UpgradeRelease.Step().With(a.Helm(command)).Placeholder("CHART", "the chart that you installed, and its --version if it is in a registry")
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
