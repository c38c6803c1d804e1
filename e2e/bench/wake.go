package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/probe"
	"github.com/podptr/podptr/e2e/internal/synth"
	"github.com/podptr/podptr/internal/testing/fixture"
)

const wakeSamples = 500

// wake measures from a watch event's arrival to the reply of the query that waited for it.
// A TCP relay on podptr's connection to the API server notes when the event passes.
func (b *bench) wake(ctx context.Context) error {
	tap, err := startTap()
	if err != nil {
		return err
	}
	defer tap.Close()
	d, err := b.StartDNS(ctx, "wake", lab.Corefile{Podptr: "podptr {\n startup_timeout 5m\n kubeconfig " + tap.kubeconfig + "\n}"})
	if err != nil {
		return err
	}
	defer d.Kill()

	var millis []float64
	w, addr := synth.Workload(0), synth.Workload(b.pods/synth.Replicas).Addr(0) // the first address that no pod has
	for range wakeSamples {
		pod := fixture.WithAddrs(w.Pod(0, "joiner"))
		if err := synth.Put(ctx, b.Store, pod); err != nil {
			return err
		}
		if err := probe.AwaitMetric(ctx, d, probe.Starting, 1); err != nil {
			return err
		}
		reported := make(chan error, 1)
		time.AfterFunc(20*time.Millisecond, func() {
			tap.first.Store(nil)
			reported <- synth.Put(ctx, b.Store, fixture.WithAddrs(pod, addr))
		})
		err := probe.Client{Server: d.Addr}.Expect(probe.PTR(addr), memberName(w, pod.Name))
		replied := time.Now()
		if err := errors.Join(err, <-reported, synth.Delete(ctx, b.Store, pod)); err != nil {
			return err
		}
		millis = append(millis, replied.Sub(*tap.first.Load()).Seconds()*1000)
	}
	held, err := probe.Metric(d, probe.Waits("member"))
	fmt.Printf("watch event to reply, ms: median %.2f, p99 %.2f, most %.2f (%d queries, %.0f held)\n",
		quantile(millis, 0.5), quantile(millis, 0.99), quantile(millis, 1), len(millis), held)
	return err
}

// tap relays connections to the API server.
type tap struct {
	net.Listener
	kubeconfig string
	first      atomic.Pointer[time.Time] // when the server first sent something since this was cleared
}

func startTap() (*tap, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	t := &tap{Listener: l, kubeconfig: filepath.Join(os.TempDir(), "tap.conf")}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go t.relay(client)
		}
	}()
	admin, err := os.ReadFile(lab.AdminKubeconfig)
	if err != nil {
		return nil, err
	}
	return t, os.WriteFile(t.kubeconfig, []byte(strings.ReplaceAll(string(admin), lab.APIServer, l.Addr().String())), 0o600) //nolint:gosec // the lab's own directory
}

func (t *tap) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", lab.APIServer)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, io.TeeReader(server, t))
}

func (t *tap) Write(p []byte) (int, error) {
	t.first.CompareAndSwap(nil, new(time.Now()))
	return len(p), nil
}
