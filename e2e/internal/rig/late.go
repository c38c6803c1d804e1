package rig

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// ReportLate returns an edit for the pods of an etcd in namespace, after which each new member's address is
// reported once wait has returned. A hook keeps the kubelet from reporting it, and the test does so in its
// place, since the kubelet's own delay varies by more than the second that a test of a limit has to spare.
func ReportLate(t *testing.T, cluster *lab.Cluster, namespace string, wait func(ctx context.Context, pod, addr string)) func(*corev1.PodSpec) {
	var reporting sync.WaitGroup
	hook := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		pod := r.URL.Path[1:]
		addr, _, _ := net.SplitHostPort(r.RemoteAddr)
		if wait(r.Context(), pod, addr); r.Context().Err() != nil { // the member has exited, and its hook with it
			return
		}
		reporting.Go(func() {
			if err := report(t, cluster.Client.CoreV1().Pods(namespace), pod, addr); err != nil && t.Context().Err() == nil {
				t.Errorf("reporting the address of %s: %v", pod, err)
			}
		})
	}))
	listener, err := net.Listen("tcp", cluster.NodeIP()+":0")
	Check(t, err, hook.Listener.Close())
	hook.Listener = listener
	hook.Start()
	t.Cleanup(func() { hook.CloseClientConnections(); hook.Close(); reporting.Wait() })
	return func(pod *corev1.PodSpec) {
		if pod.Hostname != lab.EtcdSeed {
			request := &corev1.ExecAction{Command: []string{"wget", "-q", "-O", "-", hook.URL + "/" + pod.Hostname}}
			pod.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: request}}
		}
	}
}

// report keeps addr in a pod's status until the kubelet reports the pod itself, or the test ends.
// One write would not do: every 10 s the kubelet restores the status that it wrote last, which has no address.
func report(t *testing.T, pods corev1client.PodInterface, name, addr string) error {
	status := fmt.Appendf(nil, `{"status": {"podIP": %[1]q, "podIPs": [{"ip": %[1]q}]}}`, addr)
	write := func() (*corev1.Pod, error) {
		return pods.Patch(t.Context(), name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	}
	written, err := write()
	if err != nil {
		return err
	}
	changes, err := pods.Watch(t.Context(), metav1.SingleObject(written.ObjectMeta))
	if err != nil {
		return err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		switch pod, ok := change.Object.(*corev1.Pod); {
		case !ok || pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodPending:
			return nil
		case !lab.HasAddress(pod):
			t.Logf("the kubelet has taken the address of %s back", name)
			if _, err := write(); err != nil {
				return err
			}
		}
	}
	return nil
}
