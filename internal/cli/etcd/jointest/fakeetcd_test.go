package jointest

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
)

// A fate is what becomes of a member on some node.
type fate struct {
	joins           bool
	seedLog, ownLog string
}

// A fakeEtcd plays the scheduler, the kubelets and etcd. A pod goes to the first node that it may.
type fakeEtcd struct {
	*fakeCluster
	etcdserverpb.UnimplementedClusterServer
	listener *bufconn.Listener
	nodes    []string
	fates    map[string]fate // by node

	mu      sync.Mutex
	learner *etcdserverpb.Member
	logs    map[string]string // by pod
}

func newFakeEtcd(t *testing.T, nodes []string, fates map[string]fate) *fakeEtcd {
	e := &fakeEtcd{fakeCluster: newFakeCluster(), listener: bufconn.Listen(1 << 16), nodes: nodes, fates: fates, logs: map[string]string{}}
	e.PrependReactor("create", "pods", func(a k8stesting.Action) (bool, runtime.Object, error) {
		pod := a.(k8stesting.CreateAction).GetObject().(*corev1.Pod)
		if err := e.run(pod); err != nil {
			return true, nil, err
		}
		return true, pod, e.Tracker().Add(pod)
	})

	rpc := grpc.NewServer()
	etcdserverpb.RegisterClusterServer(rpc, e)
	mux := http.NewServeMux()
	mux.Handle("/", rpc)
	mux.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Handler: mux, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(e.listener) }() // ends with Close
	t.Cleanup(func() { must(t, server.Close()) })
	return e
}

func (e *fakeEtcd) dial(ctx context.Context, _ *corev1.Pod, _ int) (net.Conn, error) {
	return e.listener.DialContext(ctx)
}

func allows(pod *corev1.Pod, node string) bool {
	if pod.Spec.Affinity == nil {
		return true
	}
	required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields
	return !slices.ContainsFunc(required, func(r corev1.NodeSelectorRequirement) bool {
		return slices.Contains(r.Values, node) != (r.Operator == corev1.NodeSelectorOpIn)
	})
}

// run gives a new pod the status that it would end up with.
func (e *fakeEtcd) run(pod *corev1.Pod) error {
	i := slices.IndexFunc(e.nodes, func(node string) bool { return allows(pod, node) })
	if i < 0 {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "none is free"}}
		return nil
	}
	pod.Spec.NodeName, pod.Status.PodIP = e.nodes[i], "10.244.0.2"
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	if fate := e.fates[pod.Spec.NodeName]; pod.Name != etcdjoin.SeedName {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.logs[pod.Name] = fate.ownLog
		e.logs[etcdjoin.SeedName] += fate.seedLog
		if fate.joins {
			e.learner.Name = pod.Name
		} else {
			state = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}}
		}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: etcdjoin.Container, State: state}}
	return e.Tracker().Add(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		InvolvedObject: corev1.ObjectReference{Name: pod.Name, FieldPath: "spec.containers{etcd}"},
	})
}

func (e *fakeEtcd) MemberAdd(_ context.Context, r *etcdserverpb.MemberAddRequest) (*etcdserverpb.MemberAddResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.learner != nil || !r.IsLearner {
		return nil, rpctypes.ErrGRPCTooManyLearners
	}
	e.learner = &etcdserverpb.Member{ID: 2}
	return &etcdserverpb.MemberAddResponse{Member: &etcdserverpb.Member{ID: 2}}, nil
}

func (e *fakeEtcd) MemberList(context.Context, *etcdserverpb.MemberListRequest) (*etcdserverpb.MemberListResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return &etcdserverpb.MemberListResponse{Members: []*etcdserverpb.Member{{ID: 1, Name: etcdjoin.SeedName}, e.learner}}, nil
}

func (e *fakeEtcd) MemberRemove(context.Context, *etcdserverpb.MemberRemoveRequest) (*etcdserverpb.MemberRemoveResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.learner = nil
	return &etcdserverpb.MemberRemoveResponse{}, nil
}

// client-go's fake does not tell a reactor whose log is wanted, so these types lead to GetLogs.
type (
	coreWithLogs struct {
		corev1client.CoreV1Interface
		etcd *fakeEtcd
	}
	podsWithLogs struct {
		corev1client.PodInterface
		etcd *fakeEtcd
	}
)

func (e *fakeEtcd) CoreV1() corev1client.CoreV1Interface {
	return coreWithLogs{e.Clientset.CoreV1(), e}
}

func (c coreWithLogs) Pods(namespace string) corev1client.PodInterface {
	return podsWithLogs{c.CoreV1Interface.Pods(namespace), c.etcd}
}

func (p podsWithLogs) GetLogs(name string, _ *corev1.PodLogOptions) *rest.Request {
	action := k8stesting.NewGetSubresourceAction(corev1.SchemeGroupVersion.WithResource("pods"), "", "log", name)
	if _, err := p.etcd.Invokes(action, nil); err != nil && !apierrors.IsNotFound(err) { // so that a reactor can make it fail
		return (&restfake.RESTClient{Err: err}).Request()
	}
	p.etcd.mu.Lock()
	defer p.etcd.mu.Unlock()
	response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(p.etcd.logs[name]))}
	return (&restfake.RESTClient{Resp: response}).Request()
}
