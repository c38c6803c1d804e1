package kubeplugin

import (
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// API returns the connection that the plugin uses.
func (k Plugin) API() (*rest.Config, error) {
	if k.ClientConfig != nil {
		return k.ClientConfig.ClientConfig()
	}
	if len(k.APIServerList) > 0 {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{}, &clientcmd.ConfigOverrides{
			ClusterInfo: clientcmdapi.Cluster{Server: k.APIServerList[0], CertificateAuthority: k.APICertAuth},
			AuthInfo:    clientcmdapi.AuthInfo{ClientCertificate: k.APIClientCert, ClientKey: k.APIClientKey},
		}).ClientConfig()
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("no API server to watch: outside a pod, set kubeconfig here or in this block's kubernetes plugin: %w", err)
	}
	return config, nil
}
