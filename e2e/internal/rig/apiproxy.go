package rig

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// APIProxy is one client's way to the API server, so that a fault can hit that client alone.
type APIProxy struct {
	// Kubeconfig is the file that leads through the proxy, with the administrator's rights.
	Kubeconfig string

	server    *httptest.Server
	throttled atomic.Bool
	lag       atomic.Int64 // a time.Duration
}

// NewAPIProxy starts a proxy. If pause is not nil, each piece of a response's body is passed on
// only after pause has returned.
func NewAPIProxy(t *testing.T, cluster *lab.Cluster, pause func(*http.Request)) *APIProxy {
	t.Helper()
	transport, err := rest.TransportFor(cluster.Config)
	Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: lab.APIServer})
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	p := &APIProxy{Kubeconfig: filepath.Join(t.TempDir(), "proxy.conf")}
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Body = delayed(r.Body, &p.lag)
		if pause != nil {
			r.Body = pausingBody{r.Body, func() { pause(r.Request) }}
		}
		return nil
	}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.throttled.Load() {
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		p.Throttle() // Close would wait for the watches
		p.server.Close()
	})
	Check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: p.server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, p.Kubeconfig))
	return p
}

// Lag has all that the API server sends from now on arrive so much later. Unlike pauses, lags do not add up.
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
