package rig

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// Publish returns a new name for one of the node's images, at a registry on loopback. admit may delay a pull,
// or answer it and return false. The node has the layers already, so the registry needs only the manifest.
func Publish(tb testing.TB, image string, admit func(http.ResponseWriter, *http.Request) bool) string {
	tb.Helper()
	ctr := func(args ...string) string {
		out, err := lab.Run(tb.Context(), "ctr", append([]string{"--namespace=k8s.io"}, args...)...)
		Check(tb, err)
		return out
	}
	_, row, _ := strings.Cut(ctr("images", "list", "name=="+image), "\n") // REF TYPE DIGEST ...
	mediaType, digest := strings.Fields(row)[1], strings.Fields(row)[2]
	manifest := ctr("content", "get", digest)

	routes := http.NewServeMux()
	routes.HandleFunc("GET /v2/published/manifests/{reference}", func(w http.ResponseWriter, r *http.Request) {
		if !admit(w, r) {
			return
		}
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Length", strconv.Itoa(len(manifest)))
		w.Header().Set("Docker-Content-Digest", digest)
		_, _ = w.Write([]byte(manifest)) // a failed pull fails the test
	})
	registry := httptest.NewServer(routes)
	tb.Cleanup(registry.Close)
	return registry.Listener.Addr().String() + "/published:1"
}
