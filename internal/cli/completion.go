package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/stanza"
)

// This file is shell completion. kubectl runs the script kubectl_complete-podptr, which calls cobra's __complete command.

// completionTimeout keeps an API server that does not answer from freezing the shell.
const completionTimeout = 3 * time.Second

// fileFlags take a path, which the shell completes by itself.
var fileFlags = []string{"kubeconfig", "cache-dir", "certificate-authority", "client-certificate", "client-key", "cert", "log"}

// candidates returns the possible values of a flag or argument. typed is what the user has typed of it so far.
type candidates func(ctx context.Context, typed string) ([]string, error)

// addCompletions completes the flags of root and its commands by their names, and the argument of check.
func addCompletions(root *cobra.Command, config *genericclioptions.ConfigFlags, connect kube.Connector) {
	byFlag := map[string]candidates{
		"output":    oneOf("text", "json"),
		"route":     oneOf("direct", "forward"),
		"set":       oneOf(stanza.PropertyNames()...),
		"unset":     oneOf(stanza.PropertyNames()...),
		"context":   inKubeconfig(config, func(c clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(c.Contexts)) }),
		"cluster":   inKubeconfig(config, func(c clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(c.Clusters)) }),
		"user":      inKubeconfig(config, func(c clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(c.AuthInfos)) }),
		"namespace": inCluster(connect, namespaces),
		"service":   inCluster(connect, dnsServices),
	}
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		// Registering fails only for a flag that is unknown or has a completion already.
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if values, ok := byFlag[flag.Name]; ok {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, values.complete)
			}
			if slices.Contains(fileFlags, flag.Name) {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
			}
		})
		if cmd.Name() == "check" {
			cmd.ValidArgsFunction = inCluster(connect, checkTargets).completeOnlyArgument
		}
	}
}

// complete is a cobra.CompletionFunc. A failure offers nothing, since a shell has no place to show an error.
func (c candidates) complete(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	values, err := c(ctx, typed)
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return slices.DeleteFunc(values, func(v string) bool { return !strings.HasPrefix(v, typed) }), cobra.ShellCompDirectiveNoFileComp
}

func (c candidates) completeOnlyArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return c.complete(cmd, args, typed)
}

func oneOf(values ...string) candidates {
	return func(context.Context, string) ([]string, error) { return slices.Clone(values), nil }
}

func inKubeconfig(config *genericclioptions.ConfigFlags, names func(clientcmdapi.Config) []string) candidates {
	return func(context.Context, string) ([]string, error) {
		raw, err := config.ToRawKubeConfigLoader().RawConfig()
		return names(raw), err
	}
}

func inCluster(connect kube.Connector, list func(ctx context.Context, cluster kube.Cluster, typed string) ([]string, error)) candidates {
	return func(ctx context.Context, typed string) ([]string, error) {
		cluster, err := connect()
		if err != nil {
			return nil, err
		}
		return list(ctx, cluster, typed)
	}
}

func namespaces(ctx context.Context, cluster kube.Cluster, _ string) (names []string, err error) {
	list, err := cluster.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names, nil
}

// dnsServices returns the Services with port 53 as NAMESPACE/NAME, from the namespace that is typed or else from kube-system.
func dnsServices(ctx context.Context, cluster kube.Cluster, typed string) (names []string, err error) {
	namespace, _, hasNamespace := strings.Cut(typed, "/")
	if !hasNamespace {
		namespace = metav1.NamespaceSystem
	}
	list, err := cluster.Client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, svc := range list.Items {
		if slices.ContainsFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == 53 }) {
			names = append(names, svc.Namespace+"/"+svc.Name)
		}
	}
	return names, nil
}

// checkTargets returns the namespace's headless Services, or its StatefulSets once "statefulset/" is typed.
func checkTargets(ctx context.Context, cluster kube.Cluster, typed string) (names []string, err error) {
	const statefulSet = "statefulset/"
	if strings.HasPrefix(typed, statefulSet) {
		list, err := cluster.Client.AppsV1().StatefulSets(cluster.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, set := range list.Items {
			names = append(names, statefulSet+set.Name)
		}
		return names, nil
	}
	list, err := cluster.Client.CoreV1().Services(cluster.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, svc := range list.Items {
		if svc.Spec.ClusterIP == corev1.ClusterIPNone {
			names = append(names, svc.Name)
		}
	}
	return names, nil
}
