package rig

import (
	"net"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// A Gate keeps a command in a pod waiting until the test lets it through.
type Gate struct {
	tb       testing.TB
	url      string
	arrivals chan string // the addresses of the pods that come
	passes   chan struct{}
}

// NewGate returns a gate that lets nobody through yet.
func NewGate(tb testing.TB, cluster *lab.Cluster) *Gate {
	tb.Helper()
	g := &Gate{tb: tb, arrivals: make(chan string), passes: make(chan struct{})}
	server, err := serverOnNode(cluster, g.serve)
	Check(tb, err)
	server.Start()
	tb.Cleanup(server.Close)
	g.url = server.URL
	return g
}

func (g *Gate) serve(_ http.ResponseWriter, r *http.Request) {
	addr, _, _ := net.SplitHostPort(r.RemoteAddr)
	select {
	case g.arrivals <- addr:
	case <-g.tb.Context().Done():
		return
	}
	select {
	case <-g.passes:
	case <-g.tb.Context().Done():
	}
}

// Await waits until a pod has come to the gate. It returns the pod's address, and a function that lets the pod through.
func (g *Gate) Await() (addr string, letThrough func()) {
	g.tb.Helper()
	select {
	case addr = <-g.arrivals:
	case <-time.After(2 * time.Minute):
		g.tb.Fatal("no pod has come to the gate in 2 minutes")
	}
	return addr, func() { g.passes <- struct{}{} }
}

// Command comes to the gate, and ends once it is let through. It needs one of the lab's images.
func (g *Gate) Command() []string { return []string{"wget", "-q", "-O", "-", g.url} }

// AsInitContainer keeps a pod's containers from starting. The kubelet reports the pod's address meanwhile.
func (g *Gate) AsInitContainer(pod *corev1.PodSpec) {
	pod.InitContainers = append(pod.InitContainers, corev1.Container{Name: "gate", Image: lab.BusyboxImage, Command: g.Command()})
}
