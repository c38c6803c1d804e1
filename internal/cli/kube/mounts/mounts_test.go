package mounts

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"
)

const secret = "secret: {secretName: s}"

// mounted returns a pod that has an empty volume at /etc and the given one, and a reader for it.
func mounted(t *testing.T, mount, volume string) (*Reader, *corev1.PodSpec) {
	t.Helper()
	var pod corev1.PodSpec
	spec := "{containers: [{volumeMounts: [{name: empty, mountPath: /etc}, {name: v, " + mount + "}]}], volumes: [{name: empty, emptyDir: {}}, {name: v, " + volume + "}]}"
	if err := yaml.UnmarshalStrict([]byte(spec), &pod); err != nil {
		t.Fatal(err)
	}
	client := fake.NewSimpleClientset(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "s"}, Data: map[string][]byte{"tls.crt": []byte("private"), "tls.key": nil}},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "c"}, Data: map[string]string{"ca.crt": "public"}},
	)
	return NewReader(client.CoreV1(), "db"), &pod
}

func TestReadFile(t *testing.T) {
	for name, tt := range map[string]struct{ path, mount, volume, want string }{
		"Secret":    {"/etc/tls/tls.crt", "mountPath: /etc/tls/", secret, "private from Secret s:tls.crt"},
		"relative":  {"./etc//tls/tls.crt", "mountPath: /etc/tls", secret, "private from Secret s:tls.crt"},
		"items":     {"/etc/tls/a/b", "mountPath: /etc/tls", "secret: {secretName: s, items: [{key: tls.crt, path: a/b}]}", "private from Secret s:tls.crt"},
		"subPath":   {"/etc/peer", "mountPath: /etc/peer, subPath: tls.crt", secret, "private from Secret s:tls.crt"},
		"ConfigMap": {"/tls/ca.crt", "mountPath: /tls", "configMap: {name: c}", "public from ConfigMap c:ca.crt"},
		"projected": {"/tls/tls.crt", "mountPath: /tls",
			"projected: {sources: [{secret: {name: gone}}, {downwardAPI: {}}, {configMap: {name: c}}, {secret: {name: s}}]}", "private from Secret s:tls.crt"},
		"similar path": {"/etc/tls2/tls.crt", "mountPath: /etc/tls", secret, "is not mounted from a Secret"},
		"not in items": {"/tls/tls.crt", "mountPath: /tls", "secret: {secretName: s, items: [{key: tls.crt, path: b}]}", "is not mounted from a Secret"},
		"no Secret":    {"/tls/tls.crt", "mountPath: /tls", "secret: {secretName: gone}", `"gone" not found`},
	} {
		t.Run(name, func(t *testing.T) {
			r, pod := mounted(t, tt.mount, tt.volume)
			content, source, err := r.ReadFile(t.Context(), pod, &pod.Containers[0], tt.path)
			got := string(content) + " from " + source.String()
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, tt.want) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestGlob(t *testing.T) {
	for name, tt := range map[string]struct{ pattern, mount, volume, want string }{
		"keys":                {"/tls/*.crt", "mountPath: /tls", "projected: {sources: [{secret: {name: s}}, {configMap: {name: c}}]}", "/tls/ca.crt /tls/tls.crt"},
		"items":               {"tls/a/*", "mountPath: /tls", "secret: {secretName: s, items: [{key: tls.crt, path: a/b}, {key: tls.key, path: c}]}", "/tls/a/b"},
		"subPath":             {"/etc/*.pem", "mountPath: /etc/a.pem, subPath: tls.crt", secret, "/etc/a.pem"},
		"subPath, by name":    {"/etc/a.pem", "mountPath: /etc/a.pem, subPath: tls.crt", secret, "/etc/a.pem"},
		"optional and absent": {"/tls/*", "mountPath: /tls", "configMap: {name: gone, optional: true}", ""},
		"absent":              {"/tls/*", "mountPath: /tls", "configMap: {name: gone}", `cannot read ConfigMap db/gone: configmaps "gone" not found`},
	} {
		t.Run(name, func(t *testing.T) {
			r, pod := mounted(t, tt.mount, tt.volume)
			files, err := r.Glob(t.Context(), pod, &pod.Containers[0], tt.pattern)
			got := strings.Join(files, " ")
			if err != nil {
				got = err.Error()
			}
			if got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}
