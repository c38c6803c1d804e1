package kube

import (
	"regexp"
	"strings"

	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// CommandLine writes commands for the user to run. They reach the same cluster as the command that prints them.
type CommandLine struct {
	flags, helmFlags string // each with a space before it
}

// CommandLineFor keeps the flags that choose a cluster and a user. It leaves out credentials.
func CommandLineFor(f *genericclioptions.ConfigFlags) CommandLine {
	var c CommandLine
	for _, flag := range []struct {
		name, helmName string
		value          *string
	}{
		{"kubeconfig", "kubeconfig", f.KubeConfig}, {"context", "kube-context", f.Context}, {"cluster", "", f.ClusterName},
		{"server", "kube-apiserver", f.APIServer}, {"user", "", f.AuthInfoName}, {"as", "kube-as-user", f.Impersonate},
	} {
		if *flag.value == "" {
			continue
		}
		if c.flags += " --" + flag.name + " " + ShellWord(*flag.value); flag.helmName != "" {
			c.helmFlags += " --" + flag.helmName + " " + ShellWord(*flag.value)
		}
	}
	return c
}

// Kubectl returns a kubectl command with args.
func (c CommandLine) Kubectl(args string) string { return "kubectl" + c.flags + " " + args }

// Helm returns a helm command with args.
func (c CommandLine) Helm(args string) string { return "helm" + c.helmFlags + " " + args }

// PluginCommand returns a command of this plugin. kubectl takes no flags before a plugin's name.
func (c CommandLine) PluginCommand(args string) string { return "kubectl podptr " + args + c.flags }

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellWord quotes s for a POSIX shell, unless it needs no quotes.
func ShellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
