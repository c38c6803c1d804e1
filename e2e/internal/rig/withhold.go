package rig

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/podptr/podptr/e2e/internal/lab"
)

// A Report is what one event of a watch says about one pod.
type Report struct {
	Namespace, Pod string
	// Addr is empty while the pod has no address.
	Addr string
	// InSlice is set if the event is an EndpointSlice's, and not the pod's own.
	InSlice bool
}

// AddressOf matches the reports that show a pod's address.
func AddressOf(namespace, pod string) func(Report) bool {
	return func(r Report) bool { return r.Namespace == namespace && r.Pod == pod && r.Addr != "" }
}

// Withheld is one call of [APIProxy.Withhold].
type Withheld struct {
	tb       testing.TB
	watches  *watches
	matches  func(Report) bool
	released chan struct{}
	once     sync.Once
}

// Withhold stops each watch of pods or EndpointSlices before its first event with a report that matches, until
// Release is called or the test ends. Later events wait behind that one, so tests that run side by side need a proxy each.
func (p *APIProxy) Withhold(tb testing.TB, matches func(Report) bool) *Withheld {
	tb.Helper()
	w := &Withheld{tb: tb, watches: &p.watches, matches: matches, released: make(chan struct{})}
	tb.Cleanup(w.Release)
	p.watches.mu.Lock()
	defer p.watches.mu.Unlock()
	p.watches.withheld = append(p.watches.withheld, w)
	return w
}

// Release lets the watches go on. It may be called more than once.
func (w *Withheld) Release() {
	w.once.Do(func() {
		w.watches.mu.Lock()
		defer w.watches.mu.Unlock()
		w.watches.withheld = slices.DeleteFunc(w.watches.withheld, func(other *Withheld) bool { return other == w })
		close(w.released)
	})
}

// AwaitCaught waits until every watch of pods has stopped. Each podptr has then been sent all that
// came before the withheld event, and gets that event the moment it is released.
func (w *Withheld) AwaitCaught() {
	w.tb.Helper()
	Check(w.tb, lab.Await(w.tb.Context(), "the event to withhold", 2*time.Minute, func(context.Context) error {
		w.watches.mu.Lock()
		defer w.watches.mu.Unlock()
		switch {
		case len(w.watches.ofPods) == 0:
			return errors.New("nobody watches pods through the proxy")
		case slices.ContainsFunc(w.watches.ofPods, func(s *watch) bool { return s.stoppedBy != w }):
			return errors.New("a watch of pods has not come to it")
		}
		return nil
	}))
}

// watches are those that pass through a proxy.
type watches struct {
	mu       sync.Mutex // guards the fields below, and each watch's stoppedBy
	ofPods   []*watch
	withheld []*Withheld
}

// intercept takes over the body of a response, if that is a watch of pods or EndpointSlices.
// podptr and the kubernetes plugin both ask for protobuf.
func (ws *watches) intercept(r *http.Response) {
	resource := path.Base(r.Request.URL.Path)
	if r.Header.Get("Content-Type") != runtime.ContentTypeProtobuf+";stream=watch" || resource != "pods" && resource != "endpointslices" {
		return
	}
	s := &watch{all: ws, body: r.Body, ended: r.Request.Context().Done()}
	r.Body = s
	if resource == "pods" {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.ofPods = append(ws.ofPods, s)
	}
}

// A watch is a response's body that is passed on one whole event at a time.
type watch struct {
	all       *watches
	body      io.ReadCloser
	ended     <-chan struct{} // closed when the client has gone
	unsent    bytes.Buffer
	stoppedBy *Withheld
}

func (s *watch) Read(p []byte) (int, error) {
	if s.unsent.Len() == 0 {
		if err := s.next(); err != nil {
			return 0, err
		}
	}
	return s.unsent.Read(p)
}

func (s *watch) Close() error {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	s.all.ofPods = slices.DeleteFunc(s.all.ofPods, func(other *watch) bool { return other == s })
	return s.body.Close()
}

// next reads an event, which has its length before it, and makes it unsent once nothing withholds it.
func (s *watch) next() error {
	var length [4]byte
	if _, err := io.ReadFull(s.body, length[:]); err != nil {
		return err
	}
	event := make([]byte, binary.BigEndian.Uint32(length[:]))
	if _, err := io.ReadFull(s.body, event); err != nil {
		return err
	}
	reports, err := reportsIn(event)
	if err != nil {
		return fmt.Errorf("decoding an event: %w", err)
	}
	for w := s.stopAt(reports); w != nil; w = s.stopAt(reports) {
		select {
		case <-w.released:
		case <-s.ended:
			return context.Canceled
		}
	}
	s.unsent.Write(length[:])
	s.unsent.Write(event)
	return nil
}

// stopAt returns what withholds one of reports, or nil.
func (s *watch) stopAt(reports []Report) *Withheld {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	s.stoppedBy = nil
	for _, w := range s.all.withheld {
		if slices.ContainsFunc(reports, w.matches) {
			s.stoppedBy = w
		}
	}
	return s.stoppedBy
}

func reportsIn(encoded []byte) (reports []Report, err error) {
	var event metav1.WatchEvent
	if err := event.Unmarshal(encoded); err != nil {
		return nil, err
	}
	object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), event.Object.Raw)
	switch object := object.(type) {
	case *corev1.Pod:
		reports = append(reports, Report{Namespace: object.Namespace, Pod: object.Name, Addr: object.Status.PodIP})
	case *discoveryv1.EndpointSlice:
		for _, endpoint := range object.Endpoints {
			if endpoint.TargetRef != nil {
				reports = append(reports, Report{Namespace: object.Namespace, Pod: endpoint.TargetRef.Name, Addr: endpoint.Addresses[0], InSlice: true})
			}
		}
	}
	return reports, err
}
