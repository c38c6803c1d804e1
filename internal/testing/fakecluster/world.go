// Package fakecluster is a cluster in memory, for the tests of the commands that change cluster DNS.
package fakecluster

import (
	"context"
	"embed"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	authv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podptr/podptr/internal/cli/dnscmd"
	"github.com/podptr/podptr/internal/cli/kube"
)

// Timeout stands in for --timeout. It outlasts the lock of a killed command.
const Timeout = 40 * time.Second

// StandaloneIP is the address of any Service that a command creates.
const StandaloneIP = "10.96.0.53"

// ClusterDNSIP is the address of cluster DNS in the fixtures.
const ClusterDNSIP = "10.96.0.10"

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
// e2e/cli/install runs the same commands on a real one.
type World struct {
	*dnscmd.Env
	T   *testing.T
	API *fake.Clientset // with no hooks, for the test's own use

	Output strings.Builder // what the commands have logged
	Writes []string        // as "VERB RESOURCE", or "lock"
	// Before is called before each of a command's requests, with what is then added to Writes, or "read".
	Before func(request string)
	// Intercept stands between a command and each of its writes.
	Intercept func(write func() error) error
	// Deny is what reviews refuse: one or more of a verb and resource after "user" or "pod", with commas between them.
	Deny string
	// RunningPods and FinishedPods are how many more the cluster claims to have.
	RunningPods, FinishedPods int
	// NoPortForward makes every connection to a pod fail.
	NoPortForward bool
	// NoPortForwardIn is a namespace in which it does.
	NoPortForwardIn string
	// NodesAskClusterDNS has the queries that the standalone sends to its node's resolvers come to cluster DNS.
	NodesAskClusterDNS bool
	// Traffic has queries arrive at the standalone all the time.
	Traffic bool
	// PodLog is the log of every pod.
	PodLog string
	// FailedReloads is in every pod's metrics.
	FailedReloads int
	// Forwarded has the CIDRs whose reverse queries the pods of cluster DNS send to the standalone. No Corefile
	// changes it, so that the commands' reading of a Corefile is never what they are tested against.
	Forwarded []string
	// DialTime is how long a connection to a pod takes to open.
	DialTime time.Duration
	// FailRead is called before each read and each review, with its verb, resource and name. An error takes the place of the reply.
	FailRead func(read string) error
	// History is how many pods served DNS at first, and after each write to a Deployment or a pod.
	History []int

	mu            sync.Mutex // a command renews its lock, and asks pods, from other goroutines
	unschedulable []string
	// queries are those that each server has got, by type. One of its pods reports them all.
	queries  map[string]map[string]int
	versions *versions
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

// New returns a world with the objects of a file in testdata.
func New(t *testing.T, fixture string) *World {
	w := newEmpty(t)
	w.Add(string(must(fixtures.ReadFile("testdata/" + fixture))))
	w.Add(`{"apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": {"name": "kubernetes"}, "spec": {"cidrs": ["10.96.0.0/16"]}}`)
	w.History = w.History[1:]
	return w
}

// Copy returns a world for another test, with the objects and the forwarded zones that w has now.
func (w *World) Copy(t *testing.T) *World {
	other := newEmpty(t)
	other.Forwarded, other.History, other.versions.latest = w.Forwarded, []int{w.Serving()}, w.versions.latest
	for _, object := range w.stored() {
		must(0, other.API.Tracker().Add(object))
	}
	return other
}

func newEmpty(t *testing.T) *World {
	w := &World{T: t, PodLog: "Unknown directive\n", Before: func(string) {}, FailRead: func(string) error { return nil }}
	w.queries = map[string]map[string]int{"podptr-0": {}, "coredns-0": {}}
	w.API, w.versions = newAPI()
	w.Intercept = func(write func() error) error { return write() }
	client := &fake.Clientset{}
	client.AddReactor("*", "*", w.react)
	w.Env = &dnscmd.Env{Cluster: kube.Cluster{Client: client, Dynamic: w.dynamicClient(), Dial: w.dial, Namespace: namespace}, Log: &w.Output}
	return w
}

func (w *World) react(action k8stesting.Action) (_ bool, result runtime.Object, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	allowed := func(who string, a *authv1.ResourceAttributes) authv1.SubjectAccessReviewStatus {
		return authv1.SubjectAccessReviewStatus{Allowed: !slices.Contains(strings.Split(w.Deny, ", "), who+" "+a.Verb+" "+a.Resource)}
	}
	if read := describeRead(action); read != "" {
		if err := w.FailRead(read); err != nil {
			return true, nil, err
		}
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
		return true, &runtime.Unknown{Raw: []byte(w.PodLog)}, nil
	case action.GetVerb() == "get" || action.GetVerb() == "list":
		w.Before("read")
		result, err = w.API.Invokes(action, nil)
		if pods, ok := result.(*corev1.PodList); ok && action.GetNamespace() == "" {
			w.addClaimedPods(pods, action.(k8stesting.ListAction).GetListRestrictions().Fields)
		}
		return true, result, err
	}
	what := action.GetVerb() + " " + action.GetResource().Resource
	if patch, ok := action.(k8stesting.PatchAction); ok && !strings.Contains(string(patch.GetPatch()), `"spec"`) {
		what = "lock"
	}
	w.Before(what)
	w.Writes = append(w.Writes, what)
	err = w.Intercept(func() error {
		result, err = w.API.Invokes(action, nil)
		if resource := action.GetResource().Resource; what != "lock" && (resource == "deployments" || resource == "pods") {
			w.reconcile()
		}
		return err
	})
	return true, result, err
}

// describeRead returns "" for an action that writes.
func describeRead(action k8stesting.Action) string {
	resource := path.Join(action.GetResource().Resource, action.GetSubresource())
	switch a := action.(type) {
	case k8stesting.GetActionImpl:
		return "get " + resource + " " + path.Join(a.Namespace, a.Name)
	case k8stesting.ListActionImpl:
		return strings.TrimSpace("list " + resource + " " + a.Namespace + " " + a.ListOptions.LabelSelector)
	}
	if action.GetVerb() == "get" || strings.HasSuffix(resource, "accessreviews") {
		return action.GetVerb() + " " + resource
	}
	return ""
}

// addClaimedPods does as the API server, which counts the rest of a list only if that has no selector.
func (w *World) addClaimedPods(list *corev1.PodList, selector fields.Selector) {
	if selector.Empty() {
		list.RemainingItemCount = new(int64(w.RunningPods + w.FinishedPods))
		return
	}
	list.Items = append(list.Items, slices.Repeat([]corev1.Pod{{Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}}, w.FinishedPods)...)
	list.Items = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return !selector.Matches(fields.Set{"status.phase": string(pod.Status.Phase)})
	})
}

// Run runs test on a fake clock, with a context that times out as the command's does.
func Run(t *testing.T, fixture string, test func(context.Context, *World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := New(t, fixture)
		test(w.Context(), w)
	})
}
