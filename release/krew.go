package main

import (
	"strings"

	"sigs.k8s.io/yaml"
)

// krewManifest has the plugin's name, as an index of Krew's demands.
const krewManifest = "podptr.yaml"

// A krewPlugin is a manifest of Krew, kubectl's plugin manager.
type krewPlugin struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   map[string]string `json:"metadata"`
	Spec       krewSpec          `json:"spec"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Caveats          string         `json:"caveats"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector krewSelector `json:"selector"`
	URI      string       `json:"uri"`
	SHA256   string       `json:"sha256"`
	Bin      string       `json:"bin"`
}

type krewSelector struct {
	MatchLabels map[string]string `json:"matchLabels"`
}

func newKrewPlugin(version string) *krewPlugin {
	return &krewPlugin{
		APIVersion: "krew.googlecontainertools.github.com/v1alpha2",
		Kind:       "Plugin",
		Metadata:   map[string]string{"name": "podptr"},
		Spec: krewSpec{
			Version:          version,
			ShortDescription: "Find and fix etcd peers refused over reverse DNS",
			Description: "Says why etcd refuses a peer's certificate. Installs, checks and tests podptr,\n" +
				"a CoreDNS plugin that has a member's PTR record from the moment the member starts.\n",
			// Krew puts only one file of a plugin on PATH.
			Caveats: "For shell completion on Linux and macOS, run:\n" +
				`  cp "${KREW_ROOT:-$HOME/.krew}"/store/podptr/` + version + "/" + completionScript + ` "${KREW_ROOT:-$HOME/.krew}"/bin/` + "\n",
		},
	}
}

// add offers the archive of p, which has the checksum sum, and is served under url.
func (k *krewPlugin) add(p program, url, sum string) {
	k.Spec.Platforms = append(k.Spec.Platforms, krewPlatform{
		Selector: krewSelector{map[string]string{"os": p.os, "arch": p.arch}},
		URI:      strings.TrimSuffix(url, "/") + "/" + p.archive(),
		SHA256:   sum,
		Bin:      p.executable(),
	})
}

func (k *krewPlugin) manifest() ([]byte, error) { return yaml.Marshal(k) }
