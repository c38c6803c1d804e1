package standalone

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/e2e/internal/user"
)

// A shape is how a platform runs cluster DNS. Its fields fill testdata/cluster-dns.yaml.
type shape struct {
	Namespace, Kind, Name, Service string
	Port                           int
	// Marks are the platform's, as YAML for each object's metadata.
	Marks string
	// SecondService is set where a node cache has one of its own.
	SecondService bool
	// Imports has the Corefile import the user's keys from coredns-custom. Otherwise it has their settings itself.
	Imports bool

	Image, StubServer string
}

var (
	unmanaged = shape{Namespace: "kube-system", Kind: "Deployment", Name: "coredns", Service: "kube-dns", Port: 53}
	aks       = shape{Namespace: "kube-system", Kind: "Deployment", Name: "coredns", Service: "kube-dns", Port: 53, Imports: true,
		Marks: "labels: {addonmanager.kubernetes.io/mode: Reconcile}"}
	openShift = shape{Namespace: "openshift-dns", Kind: "DaemonSet", Name: "dns-default", Service: "dns-default", Port: 5353,
		Marks: "ownerReferences: [{apiVersion: operator.openshift.io/v1, kind: DNS, name: default, uid: 0a0a, controller: true}]"}
	rke2 = shape{Namespace: "kube-system", Kind: "Deployment", Name: "rke2-coredns-rke2-coredns", Service: "rke2-coredns-rke2-coredns", Port: 53, SecondService: true,
		Marks: "labels: {k8s-app: kube-dns}, annotations: {meta.helm.sh/release-name: rke2-coredns}"}
)

// run gives the cluster this DNS until the test ends, and removes any standalone then.
func (s shape) run(t *testing.T) {
	t.Helper()
	s.Image, s.StubServer = lab.StockImageName, rig.NewAddress(t)
	rig.Serve(t, "stub", s.StubServer, "corp.example {\n bind "+s.StubServer+"\n hosts {\n 192.0.2.8 git.corp.example\n }\n}\n")
	var manifests strings.Builder
	rig.Check(t, template.Must(template.ParseFiles(testdata("cluster-dns.yaml"))).Execute(&manifests, s), cluster.CreateNamespace(t.Context(), s.Namespace))
	file := filepath.Join(t.TempDir(), "dns.yaml")
	rig.Check(t, os.WriteFile(file, []byte(manifests.String()), 0o600))

	user.Run(t, "kubectl apply -f "+file)
	t.Cleanup(func() {
		user.Run(t, "kubectl delete --ignore-not-found -f "+file+`
			kubectl delete clusterroles,clusterrolebindings,priorityclasses -l app.kubernetes.io/name=podptr
			kubectl -n podptr delete deployments,replicasets --all
			kubectl delete namespace podptr --ignore-not-found --wait=false`)
		ctx := context.WithoutCancel(t.Context())
		rig.Check(t, cluster.DeletePods(ctx, "podptr", ""), cluster.DeletePods(ctx, s.Namespace, "k8s-app=kube-dns"))
	})
	rig.Check(t, cluster.AwaitRollout(t.Context(), s.Namespace, s.Kind+"/"+s.Name), lab.AwaitSteadyDNS(t.Context()))
	user.Kubectl(t, "delete", "namespace", "podptr", "--ignore-not-found", "--timeout=2m") // the last test has only begun that
}

// versions changes with any write to the platform's objects, other than to a status.
func (s shape) versions(t *testing.T) string {
	return user.Kubectl(t, "--namespace="+s.Namespace, "get", "configmap/"+s.Name, "service/"+s.Service, "--output=jsonpath={..metadata.resourceVersion}") +
		user.Kubectl(t, "--namespace="+s.Namespace, "get", s.Kind+"/"+s.Name, "--show-managed-fields", "--output=jsonpath={.metadata.generation} {.metadata.managedFields[*].manager}")
}

func testdata(name string) string {
	return filepath.Join(lab.Root(), "e2e", "cli", "standalone", "testdata", name)
}

func standaloneAddress(t *testing.T) string {
	return user.Kubectl(t, "--namespace=podptr", "get", "service/podptr", "--output=jsonpath={.spec.clusterIP}")
}

// editKey changes one key of a ConfigMap, as its owner would by hand.
func editKey(t *testing.T, namespace, name, key string, edit func(string) string) {
	t.Helper()
	text := user.Kubectl(t, "--namespace="+namespace, "get", "configmap", name, "--output=jsonpath={.data."+strings.ReplaceAll(key, ".", `\.`)+"}")
	patch, err := json.Marshal(map[string]map[string]string{"data": {key: edit(text)}})
	rig.Check(t, err)
	user.Kubectl(t, "--namespace="+namespace, "patch", "configmap", name, "--type=merge", "--patch="+string(patch))
}

// withReload makes an edit that cluster DNS must load, and waits until it has.
func withReload(t *testing.T, edit func()) {
	t.Helper()
	user.WithReload(t, probe.ReloadComplete, edit)
}

var record = regexp.MustCompile(`(?m)^Address: [\d.]+$|name = \S+|NXDOMAIN`)

// wantTheUsersAnswers has a new pod, with more YAML in its spec, ask for the user's stub domain, hosts entry and rewrite.
func wantTheUsersAnswers(t *testing.T, spec string) {
	t.Helper()
	const lookups = "for name in git.corp.example. vm.example.org. api.example.org. none.example.org.; do nslookup -type=a $name; done; nslookup 192.0.2.7; true"
	ctx, gate := t.Context(), rig.NewGate(t, cluster)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "client-"}, Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers:    []corev1.Container{{Name: "client", Image: lab.BusyboxImage, Command: []string{"sh", "-c", lookups}}},
	}}
	gate.AsInitContainer(&pod.Spec)
	user.Paste(t, spec)(&pod.Spec)
	pod, err := cluster.Client.CoreV1().Pods("default").Create(ctx, pod, metav1.CreateOptions{})
	rig.Check(t, err)

	// Until the address is reported, the standalone takes the pod for a forwarder.
	_, startLookups := gate.Await()
	_, err = cluster.AwaitPod(ctx, pod.Namespace, pod.Name, lab.HasAddress)
	rig.Check(t, err)
	startLookups()
	_, err = cluster.AwaitPod(ctx, pod.Namespace, pod.Name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	rig.Check(t, err)
	out, err := cluster.PodLog(ctx, pod.Namespace, pod.Name)
	rig.Check(t, err, cluster.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
	const want = "Address: 192.0.2.8, Address: 192.0.2.7, Address: 10.96.0.1, NXDOMAIN, name = vm.example.org"
	if got := strings.Join(record.FindAllString(out, -1), ", "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
