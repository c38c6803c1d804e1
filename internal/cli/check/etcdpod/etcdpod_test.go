package etcdpod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/internal/cli/mounts"
)

// find reads a pod whose second container is given in YAML.
func find(t *testing.T, container, volume string) *Etcd {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "etcd-0"}, Status: corev1.PodStatus{PodIP: "10.0.0.1"}}
	spec := "{containers: [{name: sidecar}, {" + container + "}], volumes: [{name: empty, emptyDir: {}}, {name: v, " + volume + "}]}"
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	client := fake.NewSimpleClientset(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "s"}, Data: map[string][]byte{"tls.crt": []byte("shared"), "etcd-0.crt": []byte("own")}},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "c"}, Data: map[string]string{"ETCD_PEER_CERT_FILE": "/a", "peer.crt": "public"}},
	)
	return Find(t.Context(), mounts.NewReader(client.CoreV1(), "db"), pod)
}

func TestSetting(t *testing.T) {
	const podName = `env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]`
	for container, want := range map[string]string{
		`args: [--peer-cert-file=/a]`:                                                                           "/a",
		`command: [etcd, -peer-cert-file, /a]`:                                                                  "/a",
		`args: [--peer-cert-file=/old, --peer-cert-file=/a]`:                                                    "/a",
		`args: ["--peer-cert-file=/$(POD).crt"], ` + podName:                                                    "/etcd-0.crt",
		`args: ["--peer-cert-file=/$UNSET"]`:                                                                    "/$UNSET",
		`args: [sh, -c, "exec etcd \\\n --peer-cert-file '/a' \\\n --x"]`:                                       "/a",
		`args: [sh, -c, "etcd --peer-cert-file \"/${HOSTNAME}\".crt;"]`:                                         "/etcd-0.crt",
		`args: [sh, -c, "export ETCD_PEER_CERT_FILE=/$(hostname); etcd"]`:                                       "/etcd-0",
		`env: [{name: ETCD_PEER_CERT_FILE, value: /a}]`:                                                         "/a",
		`env: [{name: D, value: /d}, {name: ETCD_PEER_CERT_FILE, value: "$(D)/a"}]`:                             "/d/a",
		`envFrom: [{configMapRef: {name: c}}]`:                                                                  "/a",
		`env: [{name: ETCD_PEER_CERT_FILE, valueFrom: {configMapKeyRef: {name: c, key: ETCD_PEER_CERT_FILE}}}]`: "/a",
		`args: [--listen-peer-urls=x, --cert-file=/a, --peer-cert-file-x=/a]`:                                   "",
	} {
		if e := find(t, container, ""); e == nil || e.Setting("peer-cert-file") != want {
			t.Errorf("%s: did not find %q", container, want)
		}
	}
	if find(t, `args: [etcdctl, defrag]`, "") != nil {
		t.Error("etcdctl was taken for etcd")
	}
}

func TestHost(t *testing.T) {
	for urls, want := range map[string]string{
		"https://$(HOSTNAME).etcd:2380":      "etcd-0.etcd",
		"http://a:2380,https://b:2380":       "b",
		"https://$(IP):2380":                 "10.0.0.1",
		"https://[fd00::1]:2380":             "fd00::1",
		"https://$(HOSTNAME).${DOMAIN}:2380": "",
		"https://$(hostname -f):2380":        "",
		"https://`hostname`.etcd:2380":       "",
	} {
		e := find(t, `args: ["--initial-advertise-peer-urls=`+urls+`"], env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]`, "")
		if got := e.Host("initial-advertise-peer-urls"); got != want {
			t.Errorf("%s: got %q, want %q", urls, got, want)
		}
	}
}

func TestHostnameOfTheNodeIsUnknown(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "etcd-0"}, Spec: corev1.PodSpec{
		HostNetwork: true,
		Containers:  []corev1.Container{{Args: []string{"--initial-advertise-peer-urls=https://${HOSTNAME}:2380"}}},
	}}
	if got := Find(t.Context(), nil, pod).Host("initial-advertise-peer-urls"); got != "" {
		t.Errorf("got %q, want none", got)
	}
}

func TestSkipsSANCheck(t *testing.T) {
	for arg, want := range map[string]bool{
		"--peer-skip-client-san-verification":                   true,
		"--peer-skip-client-san-verification=false":             false,
		"--experimental-peer-skip-client-san-verification=true": true,
		"ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION=1":              true,
		"--peer-client-cert-auth":                               false,
	} {
		if got := find(t, "args: ["+arg+", --peer-cert-file=/a]", "").SkipsSANCheck(); got != want {
			t.Errorf("%s: got %t, want %t", arg, got, want)
		}
	}
}

func TestFile(t *testing.T) {
	const secret = "secret: {secretName: s}"
	for name, tt := range map[string]struct{ path, mount, volume, want string }{
		"Secret":      {"/etc/tls/tls.crt", "mountPath: /etc/tls/", secret, "shared from Secret s:tls.crt"},
		"subPathExpr": {"/etc/peer", `mountPath: /etc/peer, subPathExpr: "$(HOSTNAME).crt"`, secret, "own from Secret s:etcd-0.crt"},
		"variable":    {"/tls/$X", "mountPath: /tls", secret, "only at run time"},
	} {
		t.Run(name, func(t *testing.T) {
			e := find(t, "args: [--peer-cert-file=x], volumeMounts: [{name: empty, mountPath: /etc}, {name: v, "+tt.mount+"}]", tt.volume)
			content, origin, err := e.File(t.Context(), tt.path)
			got := string(content) + " from " + origin
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, tt.want) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}
