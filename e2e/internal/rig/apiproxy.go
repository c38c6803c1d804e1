package rig

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// APIProxy is the way of some clients to the API server, so that a fault can hit those clients alone.
// They keep their own credentials and rights.
type APIProxy struct {
	// Kubeconfig is a file that leads through the proxy, with the administrator's rights.
	Kubeconfig string

	server    *httptest.Server
	throttled atomic.Bool
	lag       atomic.Int64 // a time.Duration
	watches   watches
}

// NewAPIProxy starts a proxy. If pause is not nil, each piece of a response's body is passed on
// only after pause has returned.
func NewAPIProxy(tb testing.TB, cluster *lab.Cluster, pause func(*http.Request)) *APIProxy {
	tb.Helper()
	p, err := startAPIProxy(cluster, pause)
	Check(tb, err)
	tb.Cleanup(func() {
		p.Throttle() // Close would wait for the watches
		p.server.Close()
	})
	p.Kubeconfig = filepath.Join(tb.TempDir(), "proxy.conf")
	Check(tb, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: p.server.URL, CertificateAuthorityData: cluster.CA.CertPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"proxy": {Token: cluster.Config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy"}},
		CurrentContext: "proxy",
	}, p.Kubeconfig))
	return p
}

func startAPIProxy(cluster *lab.Cluster, pause func(*http.Request)) (*APIProxy, error) {
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(cluster.Config))
	if err != nil {
		return nil, err
	}
	p, discard := &APIProxy{}, log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: lab.APIServer})
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = transport, -1, discard
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Body = delayed(r.Body, &p.lag)
		p.watches.intercept(r)
		if pause != nil {
			r.Body = pausingBody{r.Body, func() { pause(r.Request) }}
		}
		return nil
	}
	p.server, err = serverOnNode(cluster, func(w http.ResponseWriter, r *http.Request) {
		if p.throttled.Load() {
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
			return
		}
		proxy.ServeHTTP(w, r)
	})
	if err != nil {
		return nil, err
	}
	serving, err := cluster.CA.Issue("api-proxy", cluster.NodeIP(), lab.KubernetesIP)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(serving.CertPEM, serving.KeyPEM)
	if err != nil {
		return nil, err
	}
	p.server.TLS, p.server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, discard
	p.server.StartTLS()
	return p, nil
}

// serverOnNode returns a server that pods can reach. The caller starts it.
func serverOnNode(cluster *lab.Cluster, handle http.HandlerFunc) (*httptest.Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(cluster.NodeIP(), "0"))
	if err != nil {
		return nil, err
	}
	return &httptest.Server{Listener: listener, Config: &http.Server{Handler: handle, ReadHeaderTimeout: time.Minute}}, nil
}

// Env leads a container's in-cluster client through the proxy.
func (p *APIProxy) Env() []corev1.EnvVar {
	addr := p.server.Listener.Addr().(*net.TCPAddr)
	return []corev1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: addr.IP.String()}, {Name: "KUBERNETES_SERVICE_PORT", Value: strconv.Itoa(addr.Port)}}
}

// divertPods leads every pod's new connections to the API server through the proxy. A pod on an extra node
// arrives at the first node with the API server's own address, since its kube-proxy has translated the Service's.
func (p *APIProxy) divertPods(ctx context.Context) error {
	_, err := lab.Run(ctx, "nft", fmt.Sprintf(`table ip api-proxy {
	chain pods {
		type nat hook prerouting priority -110;
		ip saddr %s ip daddr . tcp dport { %s . 443, %s } dnat to %s;
	}
}`, lab.AllPodsCIDR, lab.KubernetesIP, strings.Replace(lab.APIServer, ":", " . ", 1), p.server.Listener.Addr()))
	return err
}

// Lag has all that the API server sends from now on arrive so much later. Unlike pauses, lags do not add up.
// It is for measurements: a test uses [APIProxy.Withhold].
func (p *APIProxy) Lag(lag time.Duration) { p.lag.Store(int64(lag)) }

// Reset breaks the open connections, and accepts new ones at once.
func (p *APIProxy) Reset() { p.server.CloseClientConnections() }

// Throttle ends the open watches, and answers every later request with 429.
func (p *APIProxy) Throttle() {
	p.throttled.Store(true)
	p.Reset()
}

type pausingBody struct {
	io.ReadCloser
	pause func()
}

func (b pausingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.pause()
	}
	return n, err
}

// delayed returns body with each piece held back by what lag was when the piece came.
func delayed(body io.ReadCloser, lag *atomic.Int64) io.ReadCloser {
	type piece struct {
		data []byte
		err  error
		due  time.Time
	}
	pieces := make(chan piece, 4096)
	go func() {
		defer close(pieces)
		buffer := make([]byte, 32<<10)
		for {
			n, err := body.Read(buffer) // fails once the proxy's client has gone
			pieces <- piece{bytes.Clone(buffer[:n]), err, time.Now().Add(time.Duration(lag.Load()))}
			if err != nil {
				return
			}
		}
	}()
	r, w := io.Pipe()
	go func() {
		defer body.Close()
		for piece := range pieces {
			time.Sleep(time.Until(piece.due))
			_, _ = w.Write(piece.data) // fails once r is closed, and the rest is then dropped
			if piece.err != nil {
				w.CloseWithError(piece.err)
			}
		}
	}()
	return r
}
