package rig

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podptr/podptr/e2e/lab"
)

// ReportLate returns an edit for the pods of an etcd in namespace, after which each new member's address is
// reported once wait has returned. A hook keeps the kubelet from reporting it, and the test does so in its
// place, since the kubelet's own delay varies by more than the second that a test of a limit has to spare.
func ReportLate(t *testing.T, cluster *lab.Cluster, namespace string, wait func(ctx context.Context, pod, addr string)) func(*corev1.PodSpec) {
	hook := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		pod := r.URL.Path[1:]
		addr, _, _ := net.SplitHostPort(r.RemoteAddr)
		if wait(r.Context(), pod, addr); r.Context().Err() != nil { // the member has exited, and its hook with it
			return
		}
		status := fmt.Appendf(nil, `{"status": {"podIP": %[1]q, "podIPs": [{"ip": %[1]q}]}}`, addr)
		if _, err := cluster.Client.CoreV1().Pods(namespace).Patch(context.Background(), pod, types.MergePatchType, status, metav1.PatchOptions{}, "status"); err != nil {
			t.Errorf("reporting the address: %v", err)
		}
	}))
	listener, err := net.Listen("tcp", cluster.NodeIP()+":0")
	Check(t, err, hook.Listener.Close())
	hook.Listener = listener
	hook.Start()
	t.Cleanup(func() { hook.CloseClientConnections(); hook.Close() })
	return func(pod *corev1.PodSpec) {
		if pod.Hostname != lab.EtcdSeed {
			request := &corev1.ExecAction{Command: []string{"wget", "-q", "-O", "-", hook.URL + "/" + pod.Hostname}}
			pod.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: request}}
		}
	}
}
