package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// A Dialer opens a TCP connection to a port of a pod. The context bounds only the dialling.
type Dialer func(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error)

// PortForward returns a Dialer that connects as "kubectl port-forward" does, but
// opens no local port. It needs "create" on pods/portforward.
func PortForward(config *rest.Config) Dialer {
	return func(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
		// client-go's dialers take no context.
		type result struct {
			conn net.Conn
			err  error
		}
		done := make(chan result)
		go func() {
			conn, err := forward(config, pod, port)
			select {
			case done <- result{conn, err}:
			case <-ctx.Done():
				if err == nil {
					_ = conn.Close()
				}
			}
		}()
		var r result
		select {
		case r = <-done:
		case <-ctx.Done():
			r.err = context.Cause(ctx)
		}
		if r.err != nil {
			return nil, fmt.Errorf("port-forward to pod %s: %w", pod.Name, r.err)
		}
		return r.conn, nil
	}
}

// tunnel prefers WebSockets, which pass more proxies, and falls back to SPDY.
func tunnel(config *rest.Config, pod *corev1.Pod) (httpstream.Connection, error) {
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	url := client.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	conn, _, err := portforward.NewFallbackDialerForStreaming(websocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	return conn, err
}

func forward(config *rest.Config, pod *corev1.Pod, port int) (net.Conn, error) {
	t, err := tunnel(config, pod)
	if err != nil {
		return nil, err
	}
	stream := func(kind string) (httpstream.Stream, error) {
		h := http.Header{}
		h.Set(corev1.StreamType, kind)
		h.Set(corev1.PortHeader, strconv.Itoa(port))
		h.Set(corev1.PortForwardRequestIDHeader, "0")
		return t.CreateStream(h)
	}
	failures, err := stream(corev1.StreamTypeError)
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	data, err := stream(corev1.StreamTypeData)
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}

	// A pipe supplies the deadlines that streams lack.
	near, far := net.Pipe()
	conn := &forwardedConn{Conn: near}
	go func() {
		_, _ = io.Copy(data, far) // ends when either side closes the pipe
		_ = t.Close()
	}()
	go func() {
		_, _ = io.Copy(far, data)
		_ = data.Reset() // the kubelet ends the error stream only once both directions have ended
		if text, _ := io.ReadAll(failures); len(text) > 0 {
			conn.failure.Store(new(fmt.Errorf("port-forward to pod %s: %s", pod.Name, text)))
		}
		_ = far.Close()
	}()
	return conn, nil
}

// A forwardedConn reports the kubelet's reason, such as a refused connection, in place of a bare EOF.
type forwardedConn struct {
	net.Conn
	failure atomic.Pointer[error]
}

func (c *forwardedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.explain(err)
}

func (c *forwardedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.explain(err)
}

func (c *forwardedConn) explain(err error) error {
	if failure := c.failure.Load(); err != nil && failure != nil {
		return *failure
	}
	return err
}
