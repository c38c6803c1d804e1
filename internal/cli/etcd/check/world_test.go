package check

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podptr/podptr/internal/cli/clusterdns"
	"github.com/podptr/podptr/internal/cli/cmdutil"
	"github.com/podptr/podptr/internal/cli/etcd/check/diagnose"
	"github.com/podptr/podptr/internal/cli/etcd/pki"
	"github.com/podptr/podptr/internal/cli/kube"
	"github.com/podptr/podptr/internal/testing/certtest"
	"github.com/podptr/podptr/internal/testing/fixture"
)

const (
	wildcard = "*.etcd.db.svc.cluster.local"
	name0    = "etcd-0.etcd.db.svc.cluster.local"
	name1    = "etcd-1.etcd.db.svc.cluster.local"
	addr0    = "10.244.0.10"
	addr1    = "10.244.0.11"
	nodeAddr = "192.168.0.5"
)

// A world is a healthy cluster of two etcd members and two DNS replicas, for a test to spoil.
// The members' logs and peer ports are out of reach until the test says otherwise.
type world struct {
	t         *testing.T
	service   *corev1.Service
	pods      []*corev1.Pod
	secret    *corev1.Secret
	others    []runtime.Object
	corefile  string
	imports   map[string]string         // the other keys of the Corefile's ConfigMap
	installed bool                      // whether the DNS pods are those of "kubectl podptr install"
	ports     map[string]func(net.Conn) // by POD:PORT
	start     time.Time
	release   string // what the members log as their version; their logs cannot be read without
	logs      []logEntry
	logErr    error
	zones     [2]*zone
	podptr    [2]bool
	forbid    []string // resources that may not be read
	tenant    bool     // whether nothing outside the namespace may be
	args      []string
	stdin     string
	client    *fake.Clientset // once the command has connected
	// everyLog is what the kubelet sends for every log, if it is set.
	everyLog string
}

func newWorld(t *testing.T) *world {
	w := &world{
		t:        t,
		service:  fixture.Headless("db", "etcd"),
		secret:   &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "peer"}},
		corefile: ".:53 {\n podptr\n kubernetes cluster.local in-addr.arpa ip6.arpa\n}\n",
		podptr:   [2]bool{true, true},
		imports:  map[string]string{},
		ports:    map[string]func(net.Conn){},
		start:    time.Now(),
		args:     []string{"etcd"},
	}
	w.issue(wildcard)
	for i, addr := range []string{addr0, addr1} {
		pod := ready(fixture.Member("db", "etcd", fmt.Sprint("etcd-", i), addr))
		pod.Spec.NodeName, pod.Status.HostIP, pod.CreationTimestamp = "node-a", nodeAddr, metav1.NewTime(w.start.Add(-time.Hour))
		pod.Spec.Containers = []corev1.Container{{
			Name:         pod.Name, // the fake client tells a reactor the container of a log, but not the pod
			Args:         []string{"--peer-cert-file=/tls/tls.crt", "--peer-key-file=/tls/tls.key", "--peer-client-cert-auth"},
			VolumeMounts: []corev1.VolumeMount{{Name: "tls", MountPath: "/tls"}},
		}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "peer"}}}}
		w.pods = append(w.pods, pod)
		w.zones[i] = &zone{
			ptrs:  map[string][]string{addr0: {name0}, addr1: {name1}},
			hosts: map[string][]string{name0: {addr0}, name1: {addr1}},
		}
	}
	return w
}

func ready(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

func (w *world) issue(sans ...string) { w.mount(certtest.New(w.t, sans...)) }

func (w *world) mount(cert *pki.KeyPair) {
	w.secret.Data = map[string][]byte{"tls.crt": cert.CertPEM, "tls.key": cert.KeyPEM}
}

// flags adds to the arguments of each member.
func (w *world) flags(flags ...string) {
	for _, pod := range w.pods {
		pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, flags...)
	}
}

func (w *world) setPTR(addr string, names ...string) {
	for _, z := range w.zones {
		z.ptrs[addr] = names
	}
}

func (w *world) setHost(name string, addrs ...string) {
	for _, z := range w.zones {
		z.hosts[name] = addrs
	}
}

func (w *world) stock() {
	w.podptr, w.corefile = [2]bool{}, strings.Replace(w.corefile, "podptr", "", 1)
}

// install makes the DNS pods those of "kubectl podptr install", with its Deployment and ConfigMap.
func (w *world) install() {
	w.installed = true
	meta := metav1.ObjectMeta{Namespace: "kube-system", Name: clusterdns.Name}
	clusterdns.Record{Original: "coredns", OriginalReplicas: 2}.Write(&meta)
	deployment := &appsv1.Deployment{ObjectMeta: meta}
	deployment.Spec.Template.Spec = dnsPodSpec(clusterdns.Name)
	w.others = append(w.others, deployment, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"Corefile": w.corefile}})
}

func dnsPodSpec(configMap string) corev1.PodSpec {
	return corev1.PodSpec{
		Containers: []corev1.Container{{Args: []string{"-conf", "/etc/Corefile"}, VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: "/etc"}}}},
		Volumes: []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}},
		}}},
	}
}

// refusalOf is what etcd logs when DNS has no name for addr.
func refusalOf(addr, san string) string {
	return fmt.Sprintf(`rejected connection (tls: %q does not match any of DNSNames [%q] (lookup: no such host))`, addr, san)
}

// giveLog adds a line to the --log file.
func (w *world) giveLog(line string) {
	w.args = []string{"etcd", "--log", "-"}
	w.stdin += line + "\n"
}

func (w *world) logRefusal(addr string) { w.giveLog(refusalOf(addr, wildcard)) }

// A logEntry is a line that a member logs every second, from and until times that are
// relative to the test's start.
type logEntry struct {
	line        string
	from, until time.Duration
	previous    bool // in the container before this one
	member      int  // whose log it is in
}

// running makes the members' logs readable.
func (w *world) running() { w.release = cmp.Or(w.release, "3.6.5") }

func (w *world) keepsLogging(line string) { w.logUntil(line, time.Hour) }
func (w *world) hasLogged(line string)    { w.logUntil(line, -time.Minute) }

func (w *world) logUntil(line string, until time.Duration) {
	w.running()
	w.logs = append(w.logs, logEntry{line: line, from: -time.Minute, until: until})
}

// logOf has a member keep logging a line.
func (w *world) logOf(member int, line string) {
	w.keepsLogging(line)
	w.logs[len(w.logs)-1].member = member
}

func (w *world) serveLog(action k8stesting.Action) (bool, runtime.Object, error) {
	if action.GetSubresource() != "log" {
		return false, nil, nil
	}
	options := action.(k8stesting.GenericAction).GetValue().(*corev1.PodLogOptions)
	switch {
	case w.logErr != nil:
		return true, nil, w.logErr
	case w.everyLog != "":
		return true, &runtime.Unknown{Raw: []byte(w.everyLog)}, nil
	case w.release == "":
		return true, nil, errors.New("pods/log is forbidden")
	case options.LimitBytes == nil:
		w.t.Error("a log is read without a limit")
	case options.SinceSeconds == nil:
		return true, &runtime.Unknown{Raw: []byte(w.start.Format(time.RFC3339) + " I | etcdmain: etcd Version: " + w.release)}, nil
	}
	var log []byte
	now := time.Since(w.start)
	for at := now.Truncate(time.Second) - time.Duration(*options.SinceSeconds)*time.Second; at <= now; at += time.Second {
		for _, e := range w.logs {
			if e.from <= at && at <= e.until && e.previous == options.Previous && options.Container == fmt.Sprint("etcd-", e.member) {
				log = fmt.Appendln(log, w.start.Add(at).Format(time.RFC3339), e.line)
			}
		}
	}
	return true, &runtime.Unknown{Raw: log}, nil
}

func (w *world) editPods(edit func(*corev1.Pod)) {
	for _, pod := range w.pods {
		edit(pod)
	}
}

// servePeers opens the members' peer ports.
func (w *world) servePeers(serve func(net.Conn)) {
	w.editPods(func(pod *corev1.Pod) { w.ports[pod.Name+":2380"] = serve })
}

// hideSettings has a script start etcd.
func (w *world) hideSettings() {
	w.editPods(func(pod *corev1.Pod) { pod.Spec.Containers[0].Args = []string{"/start.sh"} })
}

func (w *world) file(content []byte) string {
	path := filepath.Join(w.t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		w.t.Fatal(err)
	}
	return path
}

// dnsPod returns a replica behind the Service of that name, and serves its metrics.
func (w *world) dnsPod(service, name string, podptr bool) *corev1.Pod {
	pod := ready(fixture.Pod("kube-system", name, "10.244.1.2"))
	pod.Labels, pod.CreationTimestamp = map[string]string{"app": service}, metav1.NewTime(w.start.Add(-10*time.Minute))
	pod.Status.Conditions[0].LastTransitionTime = metav1.NewTime(w.start.Add(-9 * time.Minute))
	if w.installed {
		pod.Labels["podptr.github.io/role"] = "cluster-dns"
	}
	w.ports[name+":9153"] = serveMetrics(podptr)
	return pod
}

func forbidden(resource string) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "", errors.New("by the test"))
}

// connect serves the world.
func (w *world) connect() (kube.Cluster, error) {
	w.imports["Corefile"] = w.corefile
	objects := append(slices.Clone(w.others), w.service, w.secret, fixture.Service("kube-system", "kube-dns", "10.96.0.10"),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "coredns"}, Data: w.imports})
	for _, pod := range w.pods {
		objects = append(objects, pod)
	}
	for i, z := range w.zones {
		pod := w.dnsPod("kube-dns", fmt.Sprint("coredns-", i), w.podptr[i])
		pod.Spec = dnsPodSpec("coredns")
		objects = append(objects, pod)
		if z != nil {
			w.ports[pod.Name+":53"] = z.serveConn
		}
	}

	client := fake.NewSimpleClientset(objects...)
	w.client = client
	client.PrependReactor("get", "pods", w.serveLog)
	for _, resource := range w.forbid {
		client.PrependReactor("*", resource, func(k8stesting.Action) (bool, runtime.Object, error) {
			return true, nil, forbidden(resource)
		})
	}
	client.PrependReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		return w.tenant && action.GetNamespace() != "db", nil, forbidden(action.GetResource().Resource)
	})
	w.t.Cleanup(func() {
		for _, action := range client.Actions() {
			if verb := action.GetVerb(); verb != "get" && verb != "list" && action.GetResource().Resource != "subjectaccessreviews" {
				w.t.Errorf("check must change nothing, but did %s on %s", verb, action.GetResource().Resource)
			}
		}
	})
	return kube.Cluster{Client: client, Namespace: "db", Dial: func(_ context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
		serve, ok := w.ports[fmt.Sprint(pod.Name, ":", port)]
		if !ok {
			return nil, errors.New("connection refused")
		}
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			serve(far)
		}()
		return near, nil
	}}, nil
}

// run runs the command, and returns its output, its error's text and its exit code.
func (w *world) run(args ...string) (stdout, message string, code int) {
	w.t.Helper()
	var out bytes.Buffer
	cmd := NewCommand(w.connect, genericiooptions.IOStreams{In: strings.NewReader(w.stdin), Out: &out, ErrOut: &out})
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(append(args, w.args...))
	var failure cmdutil.ExitError
	if err := cmd.ExecuteContext(w.t.Context()); err != nil && !errors.As(err, &failure) {
		w.t.Fatalf("an error has no exit code: %v", err)
	}
	return out.String(), failure.Message, failure.Code
}

func (w *world) report() (r diagnose.Report, code int) {
	w.t.Helper()
	out, message, code := w.run("-o", "json")
	if err := json.Unmarshal([]byte(out), &r); err != nil {
		w.t.Fatalf("exit code %d with %q, and no report: %v", code, message, err)
	}
	return r, code
}

// addThirdMember lets the others keep their leader while one is down.
func (w *world) addThirdMember() {
	const name, addr = "etcd-2.etcd.db.svc.cluster.local", "10.244.0.12"
	pod := fixture.WithAddrs(w.pods[1], addr)
	pod.Name, pod.Spec.Hostname, pod.Spec.Containers[0].Name = "etcd-2", "etcd-2", "etcd-2"
	w.pods = append(w.pods, pod)
	w.setPTR(addr, name)
	w.setHost(name, addr)
}
