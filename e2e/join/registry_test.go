package join

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/podptr/podptr/e2e/lab"
	"github.com/podptr/podptr/e2e/rig"
)

// slowImage returns a new name for the lab's busybox image, at a registry on loopback from which
// the first pull takes delay. The node has the layers already, so the registry needs only the manifest.
func slowImage(t *testing.T, delay time.Duration) string {
	ctr := func(args ...string) string {
		out, err := lab.Run(t.Context(), "ctr", append([]string{"--namespace=k8s.io"}, args...)...)
		rig.Check(t, err)
		return out
	}
	_, row, _ := strings.Cut(ctr("images", "list", "name=="+lab.BusyboxImage), "\n") // REF TYPE DIGEST ...
	mediaType, digest := strings.Fields(row)[1], strings.Fields(row)[2]
	manifest := ctr("content", "get", digest)

	stall := sync.OnceFunc(func() { time.Sleep(delay) })
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v2/slow/manifests/{reference}", func(w http.ResponseWriter, _ *http.Request) {
		stall()
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Length", strconv.Itoa(len(manifest)))
		w.Header().Set("Docker-Content-Digest", digest)
		_, _ = w.Write([]byte(manifest)) // a failed pull fails the join
	})
	registry := httptest.NewServer(routes)
	t.Cleanup(registry.Close)
	return registry.Listener.Addr().String() + "/slow:1"
}
