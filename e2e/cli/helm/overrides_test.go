package helm

import (
	"net/http"
	"strings"
	"testing"

	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
	"github.com/podptr/podptr/internal/cli/remedy"
	"github.com/podptr/podptr/internal/testing/steptest"
)

// A quota, the node's taint and a private registry stand in the way, one after the other.
func TestOverridesThatInstallPrints(t *testing.T) {
	image := rig.Publish(t, user.Image, func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		if password != "example" {
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return password == "example"
	})
	registry, _, _ := strings.Cut(image, "/")
	install := "kubectl podptr install --standalone --image " + image + " "
	user.Fail(t, install+`--overrides '{"spec": '`, "--overrides is not a JSON object")
	user.Run(t, `kubectl create namespace podptr
		kubectl -n podptr create quota cpu --hard=limits.cpu=8
		kubectl -n podptr wait quota/cpu --for='jsonpath={.status.used.limits\.cpu}=0' --timeout=1m
		kubectl -n podptr create secret docker-registry login --docker-username=podptr --docker-password=example --docker-server=`+registry)
	t.Cleanup(func() {
		user.Run(t, "kubectl podptr uninstall --force; kubectl -n podptr delete pods --all --now; kubectl delete namespace podptr")
	})

	var flag string
	for _, obstacle := range []string{"must specify limits.cpu", "untolerated taint", "cannot get the image"} {
		out := user.Fail(t, install+flag, obstacle)
		if strings.Contains(out, "timed out") {
			t.Error("it has waited for its time-out")
		}
		flag = steptest.Take(t, out, remedy.Override, "PULL_SECRET", "login")
	}
	user.Run(t, install+flag)
	user.Run(t, "kubectl podptr install --standalone --image "+user.Image+`
		kubectl -n podptr get deployment podptr -o 'jsonpath={..imagePullSecrets} {..tolerations} {..limits}'`, "login", "dedicated", `"cpu":"500m"`)
}
