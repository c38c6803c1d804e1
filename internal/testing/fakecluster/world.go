// Package fakecluster is a cluster in memory, for the tests of the commands that change cluster DNS.
package fakecluster

import (
	"bufio"
	"context"
	"embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"
	appsv1 "k8s.io/api/apps/v1"
	authv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	k8stesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/internal/cli/installation"
)

// How a pod behaves is told by its image.
const (
	StockImage    = "example.org/coredns:1"
	FirstImage    = "example.org/podptr:1"
	SecondImage   = "example.org/podptr:2"
	MissingImage  = "example.org/missing:1"
	CrashingImage = "example.org/crashing:1"
	UnsyncedImage = "example.org/podptr:unsynced"
	DeafImage     = "example.org/podptr:deaf" // answers every query with SERVFAIL

	namespace = "kube-system"
)

// A World is a cluster whose controllers and kubelet act at once on every write.
// e2e/install runs the same commands on a real one.
type World struct {
	*installation.Cluster
	T   *testing.T
	API *fake.Clientset // with no hooks, for the test's own use

	Output strings.Builder
	Writes []string
	// Intercept stands between a command and each of its writes.
	Intercept func(write func() error) error
	// Deny is a verb and resource that reviews refuse, after "user" or "pod".
	Deny      string
	OtherPods int64
	outage    bool // whether DNS has been without a working pod since it last had one
}

//go:embed testdata
var fixtures embed.FS

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func decode(text string) []runtime.Object {
	var objects []runtime.Object
	for doc := range strings.SplitSeq(text, "\n---\n") {
		object := must(runtime.Decode(scheme.Codecs.UniversalDeserializer(), []byte(doc+"\n")))
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // as a typed client returns it
		objects = append(objects, object)
	}
	return objects
}

func New(t *testing.T, fixture string) *World {
	t.Helper()
	w := &World{T: t, API: fake.NewSimpleClientset(decode(string(must(fixtures.ReadFile("testdata/" + fixture))))...)}
	w.Intercept = func(write func() error) error { return write() }
	client := &fake.Clientset{}
	client.AddReactor("*", "*", w.react)
	w.Cluster = &installation.Cluster{Client: client, Dial: dial, Namespace: namespace, Log: &w.Output}
	w.reconcile()
	return w
}

func (w *World) react(action k8stesting.Action) (_ bool, result runtime.Object, err error) {
	allowed := func(who string, a *authv1.ResourceAttributes) authv1.SubjectAccessReviewStatus {
		return authv1.SubjectAccessReviewStatus{Allowed: w.Deny != who+" "+a.Verb+" "+a.Resource}
	}
	if create, ok := action.(k8stesting.CreateAction); ok {
		switch review := create.GetObject().(type) {
		case *authv1.SelfSubjectAccessReview:
			return true, &authv1.SelfSubjectAccessReview{Status: allowed("user", review.Spec.ResourceAttributes)}, nil
		case *authv1.SubjectAccessReview:
			return true, &authv1.SubjectAccessReview{Status: allowed("pod", review.Spec.ResourceAttributes)}, nil
		}
	}
	switch {
	case action.GetSubresource() == "log":
		return true, &runtime.Unknown{Raw: []byte("Unknown directive\n")}, nil
	case action.GetVerb() == "get" || action.GetVerb() == "list":
		result, err = w.API.Invokes(action, nil)
		if pods, ok := result.(*corev1.PodList); ok && action.GetNamespace() == "" {
			pods.RemainingItemCount = &w.OtherPods
		}
		return true, result, err
	}
	w.Writes = append(w.Writes, action.GetVerb()+" "+action.GetResource().Resource)
	err = w.Intercept(func() error {
		result, err = w.API.Invokes(action, nil)
		w.reconcile()
		return err
	})
	return true, result, err
}

// reconcile gives each Deployment new pods of its template, and starts all pods.
func (w *World) reconcile() {
	ctx, all := context.Background(), metav1.ListOptions{}
	pods, sets := w.API.CoreV1().Pods(namespace), w.API.AppsV1().ReplicaSets(namespace)
	for _, pod := range must(pods.List(ctx, all)).Items {
		if len(pod.OwnerReferences) > 0 {
			must(0, pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}))
		}
	}
	for _, set := range must(sets.List(ctx, all)).Items {
		must(0, sets.Delete(ctx, set.Name, metav1.DeleteOptions{}))
	}
	for _, d := range must(w.API.AppsV1().Deployments(namespace).List(ctx, all)).Items {
		n := installation.Replicas(&d)
		d.UID, d.Status = types.UID(d.Name), appsv1.DeploymentStatus{Replicas: n, UpdatedReplicas: n, AvailableReplicas: n}
		must(w.API.AppsV1().Deployments(namespace).Update(ctx, &d, metav1.UpdateOptions{}))
		child := func(name string, owner metav1.Object) metav1.ObjectMeta {
			return metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: d.Spec.Template.Labels,
				OwnerReferences: []metav1.OwnerReference{{UID: owner.GetUID(), Controller: new(true)}}}
		}
		set := must(sets.Create(ctx, &appsv1.ReplicaSet{ObjectMeta: child(d.Name+"-set", &d)}, metav1.CreateOptions{}))
		for i := range n {
			must(pods.Create(ctx, &corev1.Pod{ObjectMeta: child(fmt.Sprint(d.Name, "-", i), set), Spec: d.Spec.Template.Spec}, metav1.CreateOptions{}))
		}
	}

	working := false
	for _, pod := range must(pods.List(ctx, all)).Items {
		pod.Status = podStatus(&pod)
		must(pods.Update(ctx, &pod, metav1.UpdateOptions{}))
		if ready := len(pod.Status.Conditions) == 2; ready && pod.Labels["k8s-app"] == "kube-dns" {
			working = true
			w.outage = w.outage || pod.Spec.Containers[0].Image == DeafImage
		}
	}
	w.outage = w.outage || !working
}

func podStatus(pod *corev1.Pod) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: "10.244.0.2"}}}
	container := corev1.ContainerStatus{Image: pod.Spec.Containers[0].Image}
	switch container.Image {
	case MissingImage:
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "not found"}
	case CrashingImage:
		container.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}
	default:
		status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}
		if len(pod.Spec.ReadinessGates) == 0 {
			status.Conditions = append(status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
		}
	}
	status.ContainerStatuses = []corev1.ContainerStatus{container}
	return status
}

func dial(_ context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	near, far := net.Pipe()
	serve := serveMetrics
	if port == 53 {
		serve = serveDNS
	}
	go func() {
		defer far.Close()
		serve(far, pod.Spec.Containers[0].Image)
	}()
	return near, nil
}

func serveDNS(conn net.Conn, image string) {
	c := &dns.Conn{Conn: conn}
	query, err := c.ReadMsg()
	if err != nil {
		return
	}
	reply := new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	if name := query.Question[0].Name; image != DeafImage && name == "kube-dns.kube-system.svc.cluster.local." {
		reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{must(dns.NewRR(name + " A 10.96.0.10"))}
	}
	_ = c.WriteMsg(reply)
}

func serveMetrics(conn net.Conn, image string) {
	if _, err := http.ReadRequest(bufio.NewReader(conn)); err != nil {
		return
	}
	body := `coredns_build_info{revision="abc",version="1.12.1"} 1` + "\n"
	if image != StockImage {
		body = `coredns_build_info{revision="v1.15.0-podptr.1",version="1.15.0"} 1` + "\n" + `coredns_plugin_enabled{name="podptr"} 1` + "\n"
		for gauge, value := range map[string]int{"synced": 1, "watch_healthy": 1, "members": 7} {
			if image == UnsyncedImage {
				value = 0
			}
			body += fmt.Sprintf("# TYPE coredns_podptr_%[1]s gauge\ncoredns_podptr_%[1]s %d\n", gauge, value)
		}
	}
	_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n"+body)
}

func (w *World) Deployment(name string) *appsv1.Deployment {
	return must(w.API.AppsV1().Deployments(namespace).Get(w.T.Context(), name, metav1.GetOptions{}))
}

func (w *World) ConfigMap(name string) *corev1.ConfigMap {
	return must(w.API.CoreV1().ConfigMaps(namespace).Get(w.T.Context(), name, metav1.GetOptions{}))
}

func (w *World) EditDeployment(name string, edit func(*appsv1.Deployment)) {
	d := w.Deployment(name)
	edit(d)
	must(w.API.AppsV1().Deployments(namespace).Update(w.T.Context(), d, metav1.UpdateOptions{}))
	w.reconcile()
}

func (w *World) EditCorefile(name, old, replacement string) {
	cm := w.ConfigMap(name)
	cm.Data["Corefile"] = strings.Replace(cm.Data["Corefile"], old, replacement, 1)
	must(w.API.CoreV1().ConfigMaps(namespace).Update(w.T.Context(), cm, metav1.UpdateOptions{}))
}

func (w *World) Add(manifest string) {
	must(0, w.API.Tracker().Add(decode(manifest)[0]))
	w.reconcile()
}

// dump returns all Deployments, ConfigMaps and pods.
func (w *World) Dump() string {
	ctx, all := w.T.Context(), metav1.ListOptions{}
	return string(must(yaml.Marshal([]any{
		must(w.API.AppsV1().Deployments(namespace).List(ctx, all)).Items,
		must(w.API.CoreV1().ConfigMaps(namespace).List(ctx, all)).Items,
		must(w.API.CoreV1().Pods(namespace).List(ctx, all)).Items,
	})))
}

func (w *World) WantDump(want string) {
	w.T.Helper()
	if diff := cmp.Diff(want, w.Dump()); diff != "" {
		w.T.Fatalf("the cluster differs (-want +got):\n%s\nafter:\n%s", diff, &w.Output)
	}
	if w.outage {
		w.T.Fatalf("cluster DNS was down at some point of:\n%s", &w.Output)
	}
}

func (w *World) OK(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatalf("%v\nafter:\n%s", err, &w.Output)
	}
}

func (w *World) WantError(err error, want string) {
	w.T.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		w.T.Fatalf("got error %v, want %q", err, want)
	}
}

// Run runs test on a fake clock, with a context that times out as the command's does.
func Run(t *testing.T, fixture string, test func(context.Context, *World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		test(ctx, New(t, fixture))
	})
}
