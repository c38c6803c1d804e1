package etcdpod

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/internal/cli/kube/mounts"
)

// find reads a pod whose second container is given in YAML.
func find(t *testing.T, container, volume string) *Etcd {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "etcd-0"}, Status: corev1.PodStatus{PodIP: "10.0.0.1"}}
	pod.Labels, pod.Annotations = map[string]string{"app": "store"}, map[string]string{"serviceName": "peers"}
	spec := "{containers: [{name: sidecar}, {" + container + "}], volumes: [{name: empty, emptyDir: {}}, {name: v, " + volume + "}]}"
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return Find(t.Context(), objects(), pod)
}

func objects() *mounts.Reader {
	client := fake.NewSimpleClientset(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "s"}, Data: map[string][]byte{"tls.crt": []byte("shared"), "etcd-0.crt": []byte("own")}},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "c"}, Data: map[string]string{"ETCD_PEER_CERT_FILE": "/a", "peer.crt": "public",
			"etcd.yaml": configFile, "windows.yaml": "\ufeff" + strings.ReplaceAll(configFile, "\n", "\r\n")}},
	)
	return mounts.NewReader(client.CoreV1(), "db")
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
		`args: [sh, -ec, "N=${HOSTNAME##*-}; etcd --peer-cert-file /$$N-$((N+1))"]`:                             "/0-1",
		`env: [{name: ETCD_PEER_CERT_FILE, value: /a}]`:                                                         "/a",
		`env: [{name: D, value: /d}, {name: ETCD_PEER_CERT_FILE, value: "$(D)/a"}]`:                             "/d/a",
		`envFrom: [{configMapRef: {name: c}}]`:                                                                  "/a",
		`env: [{name: ETCD_PEER_CERT_FILE, valueFrom: {configMapKeyRef: {name: c, key: ETCD_PEER_CERT_FILE}}}]`: "/a",
		`args: [--listen-peer-urls=x, --cert-file=/a, --peer-cert-file-x=/a]`:                                   "",
	} {
		if e := find(t, container, ""); e.Setting("peer-cert-file") != want {
			t.Errorf("%s: did not find %q", container, want)
		}
	}
	if find(t, `args: [etcdctl, defrag]`, "").Likeness != 0 {
		t.Error("etcdctl was taken for etcd")
	}
}

func TestScript(t *testing.T) {
	const skip, etcd = "--peer-skip-client-san-verification", "exec etcd --peer-cert-file=/a"
	for script, want := range map[string]string{
		etcd + " " + skip:                                                         "skips",
		"# " + skip + "\n" + etcd:                                                 "checks",
		etcd + " # " + skip:                                                       "checks",
		"echo try " + skip + "; " + etcd:                                          "checks",
		"cat <<END\netcd " + skip + "\nEND\n" + etcd:                              "checks",
		"ARGS='--name a " + skip + "'; " + etcd + " $ARGS":                        "skips",
		"ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION=1\n" + etcd:                       "checks", // not exported
		"ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION=1 " + etcd:                        "skips",
		"export ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION=1\n" + etcd:                "skips",
		"if x; then export ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION=1; fi\n" + etcd: "unknown",
		"A=; [ $X ] && A=" + skip + "; " + etcd + " $A":                           "unknown",
		etcd + " --peer-client-cert-auth $MORE":                                   "unknown",
		etcd + " $(cat /flags)":                                                   "unknown",
		". /env.sh; " + etcd:                                                      "unknown",
		etcd + " 'unclosed":                                                       "unknown",
		"A=x;" + strings.Repeat("A=$A$A;", 60) + etcd + " $A $B":                  "unknown",
		"diff <(a) <(b); declare -A m; m[a]=1; a=(1 2); " + etcd:                  "checks",
	} {
		e := find(t, "name: etcd, command: [bash, -eu, -c], args: ["+strconv.Quote(script)+"]", "")
		got := "checks"
		if e.SkipsAddressCheck(nil) {
			got = "skips"
		} else if !e.Transparent() {
			got = "unknown"
		}
		if got != want {
			t.Errorf("%.200s\ngot %s, want %s", script, got, want)
		}
	}
}

func TestURLs(t *testing.T) {
	const env = `env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}},
		{name: SERVICE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['serviceName']"}}},
		{name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
		{name: NONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['absent']"}}},
		{name: SECRET, valueFrom: {secretKeyRef: {name: s, key: tls.crt}}}]`
	for urls, want := range map[string]string{
		"https://$(HOSTNAME).etcd:2380":      "[https://etcd-0.etcd:2380]",
		"http://a:2380,https://b:2380":       "[http://a:2380 https://b:2380]",
		"https://$(IP):2380":                 "[https://10.0.0.1:2380]",
		"https://[fd00::1]:2380":             "[https://[fd00::1]:2380]",
		"https://$(APP).$(SERVICE)$(NONE)":   "[https://store.peers]",
		"https://$(SECRET)":                  "[]",
		"https://$(HOSTNAME).${DOMAIN}:2380": "[]",
		"https://$(hostname -f):2380":        "[]",
		"https://`hostname`.etcd:2380":       "[]",
	} {
		e := find(t, `args: ["--initial-advertise-peer-urls=`+urls+`"], `+env, "")
		if got := fmt.Sprint(e.URLs("initial-advertise-peer-urls")); got != want {
			t.Errorf("%s: got %s, want %s", urls, got, want)
		}
	}
}

func TestInitialCluster(t *testing.T) {
	e := find(t, `args: ["--listen-peer-urls=x", "--initial-cluster=a=https://a:1,b=https://$B:1,a=https://c:1", "--initial-cluster-state=new"]`, "")
	if got, want := fmt.Sprint(e.InitialCluster()), "map[a:[https://a:1 https://c:1]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHostnameOfTheNodeIsUnknown(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "etcd-0"}, Spec: corev1.PodSpec{
		HostNetwork: true,
		Containers:  []corev1.Container{{Args: []string{"--initial-advertise-peer-urls=https://${HOSTNAME}:2380"}}},
	}}
	if got := Find(t.Context(), nil, pod).URLs("initial-advertise-peer-urls"); got != nil {
		t.Errorf("got %v, want none", got)
	}
}

const configFile = `
name: one
peer-key-file: /ignored
peer-skip-client-san-verification: true
peer-transport-security:
  cert-file: /peer.crt
  client-cert-auth: true
  allowed-cn: [a, b]
client-transport-security: {cert-file: /server.crt}
`

func TestConfigFile(t *testing.T) {
	const mount = ", name: etcd, volumeMounts: [{name: v, mountPath: /conf}]"
	for _, container := range []string{
		"args: [--config-file, /conf/etcd.yaml, --peer-key-file=/ignored, --peer-skip-client-san-verification]",
		"env: [{name: ETCD_CONFIG_FILE, value: /conf/windows.yaml}, {name: ETCD_PEER_KEY_FILE, value: /ignored}]",
	} {
		e := find(t, container+mount, "configMap: {name: c}")
		got := fmt.Sprintln(e.Setting("name"), e.Setting("peer-cert-file"), e.Setting("cert-file"), e.List("peer-cert-allowed-cn"),
			e.List("peer-key-file"), e.Security() == MutualTLS, e.SkipsAddressCheck(nil), e.ConfigErr)
		if want := "one /peer.crt /server.crt [a b] [] true false <nil>\n"; got != want {
			t.Errorf("%s: got %q, want %q", container, got, want)
		}
	}
	for file, want := range map[string]string{"/etc/etcd.yaml": "is not mounted", "/conf/peer.crt": "ConfigMap c:peer.crt: "} {
		e := find(t, "args: [--peer-cert-file=/ignored, --config-file="+file+"]"+mount, "configMap: {name: c}")
		if e.ConfigErr == nil || !strings.Contains(e.ConfigErr.Error(), want) || e.Setting("peer-cert-file") != "" || e.Transparent() {
			t.Errorf("%s: got %v, want %q and no settings", file, e.ConfigErr, want)
		}
	}
}

func TestSkipInTheConfigFile(t *testing.T) {
	e := &Etcd{FromFile: true}
	if got := e.SkipFlags(version.MustParseGeneric("3.5.21")); got != nil {
		t.Errorf("3.5 has no key for it, but got %q", got)
	}
	if got, want := e.Spell(SkipFlag, "true"), "peer-transport-security:\n  skip-client-san-verification: true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSecurity(t *testing.T) {
	for container, want := range map[string]Security{
		"args: ['--listen-peer-urls=http://a', --peer-cert-file=/a, --peer-client-cert-auth]": PlainHTTP,
		"args: ['--listen-peer-urls=https://a', --peer-auto-tls, --peer-client-cert-auth]":    AutoTLS,
		"args: [--peer-auto-tls, --peer-cert-file=/a, --peer-client-cert-auth=true]":          MutualTLS,
		"args: [--peer-cert-file=/a, --peer-trusted-ca-file=/b]":                              MutualTLS,
		"args: [--peer-cert-file=/a, --peer-client-cert-auth=false]":                          ServerTLS,
		"args: [--peer-cert-file=/a], envFrom: [{secretRef: {name: s}}]":                      UnknownSecurity,
		"args: [/start.sh]": UnknownSecurity,
	} {
		if got := find(t, container, "").Security(); got != want {
			t.Errorf("%s: got %d, want %d", container, got, want)
		}
	}
}

func TestSkipsAddressCheck(t *testing.T) {
	releases := []string{"3.2.27", "3.2.28", "3.3.15", "3.3.16", "3.5.21", "3.6.0", "3.7.0"}
	for arg, want := range map[string]string{
		"--peer-skip-client-san-verification":                   "3.6.0 3.7.0",
		"ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION=1":              "3.6.0 3.7.0",
		"--experimental-peer-skip-client-san-verification=true": "3.2.28 3.3.16 3.5.21 3.6.0",
		"--peer-skip-client-san-verification=false":             "",
		"--peer-client-cert-auth":                               "",
	} {
		e := find(t, "args: ["+arg+", --peer-cert-file=/a]", "")
		skipping := slices.DeleteFunc(slices.Clone(releases), func(v string) bool { return !e.SkipsAddressCheck(version.MustParseGeneric(v)) })
		if got := strings.Join(skipping, " "); got != want {
			t.Errorf("%s: got %q, want %q", arg, got, want)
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
			e := find(t, "args: [--peer-cert-file="+tt.path+"], volumeMounts: [{name: empty, mountPath: /etc}, {name: v, "+tt.mount+"}]", tt.volume)
			content, origin, err := e.File(t.Context(), objects(), "peer-cert-file")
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
