package install

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
)

// through returns a --server flag for a proxy to the API server. handle may answer in its place.
func through(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, api http.Handler)) string {
	t.Helper()
	config := rest.CopyConfig(cluster.Config)
	config.NextProtos = []string{"http/1.1"} // port-forwarding upgrades its connection
	api := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: lab.APIServer})
	var err error
	api.Transport, err = rest.TransportFor(config)
	rig.Check(t, err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, api) }))
	t.Cleanup(proxy.Close)
	return "--server=" + proxy.URL
}

// holdUp returns a --server flag for a proxy that delays each request with text in its path or body,
// until release is called. So a test can act at a known point, however busy the machine is.
func holdUp(t *testing.T, text string) (server string, release func()) {
	t.Helper()
	released := make(chan struct{})
	server = through(t, func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		body, _ := io.ReadAll(r.Body) // a body that is cut short fails at the API server
		r.Body = io.NopCloser(bytes.NewReader(body))
		if strings.Contains(r.URL.Path+string(body), text) {
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		api.ServeHTTP(w, r)
	})
	return server, func() { close(released) }
}
