// Package kube is the way to a cluster: to its API server and, through that, to pods.
package kube

import (
	"errors"
	"os"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the credentials that kubectl accepts
)

// Cluster is the way to the API server and, through it, to pods.
type Cluster struct {
	CommandLine
	Client kubernetes.Interface
	// Dynamic is for requests that are alike for many kinds of object.
	Dynamic dynamic.Interface
	Dial    Dialer
	// Namespace is the one that -n names, or else the kubeconfig context's.
	Namespace string
	// NamespaceGiven says that Namespace comes from -n.
	NamespaceGiven bool
}

// A Connector reaches a cluster. A command calls it once its own arguments have proved sound.
type Connector func() (Cluster, error)

// ConnectorFor returns a Connector that follows kubectl's flags and kubeconfig.
func ConnectorFor(flags *genericclioptions.ConfigFlags) Connector {
	return func() (Cluster, error) {
		loader := flags.ToRawKubeConfigLoader()
		raw, err := loader.RawConfig()
		if err != nil {
			return Cluster{}, err
		}
		// Without this, client-go would try a server on localhost.
		if len(raw.Clusters) == 0 && *flags.APIServer == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
			return Cluster{}, errors.New("no cluster is configured; use --kubeconfig or set KUBECONFIG")
		}
		config, err := flags.ToRESTConfig()
		if err != nil {
			return Cluster{}, err
		}
		namespace, given, err := loader.Namespace()
		if err != nil {
			return Cluster{}, err
		}
		config.QPS = -1 // no limit: the commands bound their own parallel requests, and the API server has its own fairness
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return Cluster{}, err
		}
		untyped, err := dynamic.NewForConfig(config)
		if err != nil {
			return Cluster{}, err
		}
		return Cluster{CommandLine: CommandLineFor(flags), Client: client, Dynamic: untyped, Dial: PortForward(config), Namespace: namespace, NamespaceGiven: given}, nil
	}
}
