package cmdutil

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOverrides(t *testing.T) {
	const limits = `{"spec": {"containers": [{"name": "dns", "resources": {"limits": {"cpu": "1"}}}]}}`
	for name, tc := range map[string]struct {
		patch Overrides
		want  string // in the pod's JSON, or in the error
	}{
		"none":                 {"", `"containers":[{"name":"dns","image":"i","resources":{}}]`},
		"keeps the image":      {limits, `"image":"i","resources":{"limits":{"cpu":"1"}}`},
		"saved on Windows":     {"\uFEFF" + limits + "\r\n", `"limits":{"cpu":"1"}`},
		"as for kubectl run":   {`{"apiVersion": "v1", "metadata": {"labels": {"a": "b"}}}`, `"labels":{"a":"b"}`},
		"a sidecar comes last": {`{"spec": {"containers": [{"name": "side", "image": "s"}]}}`, `[{"name":"dns","image":"i","resources":{}},{"name":"side"`},
		"two together":         {Overrides(limits).And(`{"spec": {"priorityClassName": "p"}}`), `"limits":{"cpu":"1"}}}],"priorityClassName":"p"`},
		"cut short":            {`{"spec":`, "not a JSON object"},
		"YAML":                 {"spec: {}", "not a JSON object"},
		"a JSON patch":         {`[{"op": "add"}]`, "not a JSON object"},
		"a misspelt field":     {`{"spec": {"toleration": []}}`, `unknown field "toleration"`},
		"a mistyped field":     {`{"spec": {"tolerations": "all"}}`, "not a patch of a pod"},
		"a misspelt container": {`{"spec": {"containers": [{"name": "coredns"}]}}`, `own container is called "dns"`},
		"no container":         {`{"spec": {"containers": null}}`, "cannot remove a container"},
		"another name":         {`{"metadata": {"name": "x"}}`, "cannot change a pod's name"},
		"too long":             {Overrides(strings.Repeat(" ", maxOverrides+1)), "the limit is"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "dns", Image: "i"}}}}
			err := tc.patch.Apply(&pod.ObjectMeta, &pod.Spec)
			got, _ := json.Marshal(pod)
			if err != nil {
				got = []byte(err.Error())
			}
			if !strings.Contains(string(got), tc.want) {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}
