package podptr

import (
	"fmt"
	"net/http"
	"reflect"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// api returns the connection that the kubernetes plugin uses.
func (k kubernetesPlugin) api() (*rest.Config, error) {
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

// sameConnection reports whether an index that was started with a can serve in place of one for b.
func sameConnection(a, b rest.Config) bool {
	// A running client reads its token file again as the token rotates.
	if a.BearerTokenFile != "" {
		a.BearerToken, b.BearerToken = "", ""
	}
	// A kubeconfig's proxy-url has become a function by now, and functions are never equal.
	if a.Proxy != nil && b.Proxy != nil {
		proxyA, errA := a.Proxy(&http.Request{})
		proxyB, errB := b.Proxy(&http.Request{})
		if errA == nil && errB == nil && reflect.DeepEqual(proxyA, proxyB) {
			a.Proxy, b.Proxy = nil, nil
		}
	}
	return reflect.DeepEqual(a, b)
}
