package fakeapi

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
)

// DropErrorHandlers is for the TestMain of tests that run informers under testing/synctest. After a failed list,
// one of client-go's global handlers sleeps from the bubble's year 2000 until the time at which it was made.
func DropErrorHandlers() { utilruntime.ErrorHandlers = nil }

// InMemory serves s without sockets, which testing/synctest cannot see through, until stop is called.
func (s *Server) InMemory() (config *rest.Config, stop func()) {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go server.Serve(l) //nolint:errcheck // it fails only when stopped
	direct := &http.Transport{DialContext: l.dial}
	return &rest.Config{Host: "http://api.invalid", UserAgent: "podptr", Transport: direct}, func() { server.Close() }
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
