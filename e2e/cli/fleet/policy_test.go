package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

const policyLabel = "podptr.github.io/dnsconfig=enabled"

// specOf returns a pod of the Service etcd that declares the peer port, with pieces of YAML pasted over it.
func specOf(t *testing.T, pieces ...string) (spec corev1.PodSpec) {
	user.Paste(t, "{subdomain: etcd, automountServiceAccountToken: false}")(&spec)
	user.Paste(t, pieces...)(&spec)
	if spec.Containers == nil {
		spec.Containers = []corev1.Container{{Name: "etcd", Image: "etcd:1"}}
		declarePeerPort(&spec)
	}
	return spec
}

// admit returns what the API server would make of a pod.
func admit(t *testing.T, namespace string, pieces ...string) corev1.PodSpec {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: specOf(t, pieces...)}
	pod, err := cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	rig.Check(t, err)
	return pod.Spec
}

// awaitPolicy waits until the API server has loaded a change: until an etcd pod gets that many init containers.
func awaitPolicy(t *testing.T, namespace string, initContainers int) {
	t.Helper()
	await(t, "the policy", func() error {
		if got := admit(t, namespace); len(got.InitContainers) != initContainers {
			return fmt.Errorf("a pod gets the init containers %v", got.InitContainers)
		}
		return nil
	})
}

func labelledNamespace(t *testing.T, name string) string {
	t.Helper()
	rig.Check(t, cluster.CreateNamespace(t.Context(), name))
	user.Kubectl(t, "label", "namespace", name, policyLabel)
	awaitPolicy(t, name, 1)
	return name
}

func testDNSConfig(t *testing.T, address string) {
	namespace := labelledNamespace(t, "dns")
	podptr := "dnsPolicy: None\ndnsConfig:\n  nameservers: [" + address + "]\n  searches: [dns.svc.cluster.local, svc.cluster.local, cluster.local"
	var tooMany []string
	for i := range 30 {
		tooMany = append(tooMany, fmt.Sprint("d", i, ".example"))
	}
	for own, want := range map[string]string{ // "" for a pod that is left alone
		`{}`:            podptr + "]\n  options: [{name: ndots, value: '5'}]",
		`dnsConfig: {}`: podptr + "]\n  options: [{name: ndots, value: '5'}]",
		`dnsConfig: {options: [{name: ndots, value: "2"}]}`:    podptr + "]\n  options: [{name: ndots, value: '2'}]",
		`dnsConfig: {options: [{name: edns0}]}`:                podptr + "]\n  options: [{name: edns0}, {name: ndots, value: '5'}]",
		`dnsConfig: {searches: [corp.example, cluster.local]}`: podptr + ", corp.example]\n  options: [{name: ndots, value: '5'}]",

		`dnsConfig: {searches: [` + strings.Join(tooMany, ",") + `]}`: "",
		`dnsConfig: {nameservers: [192.0.2.1]}`:                       "",
		`dnsPolicy: Default`:                                          "",
		`hostNetwork: true`:                                           "",
		`subdomain: ""`:                                               "",
	} {
		got, wanted := admit(t, namespace, own), specOf(t, want)
		if want == "" {
			wanted = admit(t, "default", own)
		}
		if got.DNSPolicy != wanted.DNSPolicy || !equality.Semantic.DeepEqual(got.DNSConfig, wanted.DNSConfig) || want == "" && got.InitContainers != nil {
			t.Errorf("%s: got dnsPolicy %s, %v and the init containers %v", own, got.DNSPolicy, got.DNSConfig, got.InitContainers)
		}
	}
}

func testInitContainer(t *testing.T, address string) {
	namespace := labelledNamespace(t, "init")
	got := admit(t, namespace, `containers:
- {name: exporter, image: "exporter:1", ports: [{containerPort: 9100}]}
- name: etcd
  image: etcd:2
  imagePullPolicy: Never
  ports: [{containerPort: 2379}, {containerPort: 2380}]
  env: [{name: PASSWORD, value: example}]
  resources: {requests: {cpu: 10m}, limits: {memory: 1Gi}}
  securityContext: {runAsUser: 1000, capabilities: {drop: [ALL]}}`)
	want := *got.Containers[1].DeepCopy()
	want.Name, want.Command, want.Ports, want.Env = "podptr-init", []string{"etcd", "--version"}, nil, nil
	if !equality.Semantic.DeepEqual(got.InitContainers, []corev1.Container{want}) {
		t.Errorf("got %v, want %v", got.InitContainers, want)
	}

	for own, want := range map[string]string{
		`{subdomain: redis, containers: [{name: redis, image: "redis:1", ports: [{containerPort: 6379}]}]}`: "",
		`initContainers: [{name: own, image: "own:1"}]`:                                                     "own",
		`{dnsPolicy: None, dnsConfig: {nameservers: [` + address + `]}}`:                                    "podptr-init",
	} {
		var names []string
		for _, c := range admit(t, namespace, own).InitContainers {
			names = append(names, c.Name)
		}
		if strings.Join(names, " ") != want {
			t.Errorf("%s: got the init containers %q, want %q", own, names, want)
		}
	}
}

// A second policy names a Service, whose pods then need not declare the port. Its command must stay text.
func testNamedService(t *testing.T) {
	command := []string{"sh", "-c", "echo \"a\" 'b' \\ <é> ]) + [\n---\n{{ .Release.Name }} # end"}
	values, err := json.Marshal(map[string]any{
		"enabled": true, "apiVersion": "v1beta1", "services": []string{"etcd"}, "initCommand": command,
		"namespaceSelector": map[string]any{"matchLabels": map[string]string{"kubernetes.io/metadata.name": "named"}},
	})
	rig.Check(t, err, cluster.CreateNamespace(t.Context(), "named"))
	policy := user.Command{Args: []string{"helm", "template", "podptr", "deploy/chart", "--namespace=podptr", "--set=creator=static",
		"--show-only=templates/dnsconfig-policy.yaml", "--set-json=admissionPolicy=" + string(values)}}.Run(t).Want(0).Stdout
	rig.Check(t, cluster.Apply(t.Context(), policy))
	defer user.Kubectl(t, "delete", "mutatingadmissionpolicybinding,mutatingadmissionpolicy", "podptr-dnsconfig")
	awaitPolicy(t, "named", 1)

	const noPorts = `containers: [{name: first, image: "first:1"}, {name: second, image: "second:1"}]`
	if got := admit(t, "named", noPorts).InitContainers; len(got) != 1 || got[0].Image != "first:1" || !slices.Equal(got[0].Command, command) {
		t.Errorf("got the init containers %v", got)
	}
	if got := admit(t, "named", "subdomain: other"); got.InitContainers != nil || got.DNSConfig != nil {
		t.Errorf("a pod of another Service got %v and %v", got.InitContainers, got.DNSConfig)
	}
}

// The network announces no address, so only the init container can have it reported before the pull ends.
func testSlowPull(t *testing.T) {
	etcd := rig.StartEtcd(t, cluster, lab.EtcdOptions{Namespace: labelledNamespace(t, "pull"), EditPod: declarePeerPort})
	pulled := make(chan struct{})
	image := rig.Publish(t, lab.BusyboxImage, func(http.ResponseWriter, *http.Request) bool {
		select {
		case <-pulled:
		case <-t.Context().Done():
		}
		return true
	})
	joining := etcd.BeginJoin(rig.WithSidecar(image))
	etcd.Address(joining.Member)
	time.AfterFunc(15*time.Second, func() { close(pulled) })
	joining.MustSucceed()
	rig.AwaitEvent(t, "the pull", pulled)
}
