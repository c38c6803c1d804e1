// Package fakeapi is a stand-in for the Kubernetes API server that lists and watches over HTTP.
// Unlike client-go's fake, it exercises streamed lists, pages, selectors and broken connections.
package fakeapi

import (
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is a pod, Service, namespace or EndpointSlice.
type Object interface {
	runtime.Object
	metav1.Object
}

var kinds = map[string]schema.GroupVersionKind{
	"pods":           {Version: "v1", Kind: "Pod"},
	"services":       {Version: "v1", Kind: "Service"},
	"namespaces":     {Version: "v1", Kind: "Namespace"},
	"endpointslices": {Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"},
}

// Faults is how the server misbehaves.
type Faults struct {
	Down     bool   // drop every connection
	Forbid   string // answer 403 to this "VERB RESOURCE", such as "watch pods", or to all verbs of "RESOURCE"
	Throttle bool   // answer 429
	Watches  WatchFault
	Agent    string // if set, only this User-Agent meets the faults
}

// WatchFault is what a watch does after it has answered 200.
type WatchFault string

// The faults of a watch. They apply to open ones too.
const (
	WatchEnds   WatchFault = "ends"
	WatchFails  WatchFault = "ends in an error event"
	WatchIsGone WatchFault = "ends in a 410 event"
	WatchStalls WatchFault = "stalls"
)

// of returns the faults that a request meets.
func (f Faults) of(r *Request) Faults {
	if f.Agent != "" && f.Agent != r.Agent {
		return Faults{}
	}
	return f
}

// Server is an http.Handler. Its methods are safe for concurrent use.
type Server struct {
	// mu guards the rest.
	mu       sync.Mutex
	objects  map[string]map[string]Object // by resource, then namespace/name
	history  []change                     // history[i] made resource version i+2
	oldest   int                          // the lowest resource version that a watch can start from
	faults   Faults
	changed  chan struct{} // closed and replaced on every change
	requests []*Request
}

type change struct {
	resource      string
	before, after Object // nil on creation and deletion
}

// Request is a list or watch.
type Request struct {
	Agent    string // the User-Agent up to its first slash
	Resource string
	Options  metav1.ListOptions
	Open     bool
	Refused  bool
}

// New returns a server that holds objects.
func New(objects ...Object) *Server {
	s := &Server{objects: map[string]map[string]Object{}, changed: make(chan struct{})}
	for resource := range kinds {
		s.objects[resource] = map[string]Object{}
	}
	s.Apply(objects...)
	return s
}

// Apply creates or updates objects. One with a new UID is deleted first, as it would have been.
func (s *Server) Apply(objects ...Object) {
	s.update(func() {
		for _, obj := range objects {
			resource, key := locate(obj)
			if old := s.objects[resource][key]; old != nil && old.GetUID() != obj.GetUID() {
				s.record(resource, key, nil)
			}
			s.record(resource, key, obj.DeepCopyObject().(Object))
		}
	})
}

// Delete removes objects.
func (s *Server) Delete(objects ...Object) {
	s.update(func() {
		for _, obj := range objects {
			resource, key := locate(obj)
			s.record(resource, key, nil)
		}
	})
}

// Compact forgets the history, so that a client that has missed a change must list again.
func (s *Server) Compact() { s.update(func() { s.oldest = s.version() }) }

// SetFaults replaces the faults.
func (s *Server) SetFaults(f Faults) { s.update(func() { s.faults = f }) }

// Requests returns those of one agent so far.
func (s *Server) Requests(agent string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []Request
	for _, r := range s.requests {
		if r.Agent == agent {
			out = append(out, *r)
		}
	}
	return out
}

func (s *Server) update(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) version() int { return len(s.history) + 1 }

func (s *Server) record(resource, key string, obj Object) {
	s.history = append(s.history, change{resource, s.objects[resource][key], obj})
	if obj == nil {
		delete(s.objects[resource], key)
		return
	}
	obj.GetObjectKind().SetGroupVersionKind(kinds[resource])
	obj.SetResourceVersion(strconv.Itoa(s.version()))
	s.objects[resource][key] = obj
}

func locate(obj Object) (resource, key string) {
	gvks, _, err := scheme.Scheme.ObjectKinds(obj)
	if err != nil {
		panic(err)
	}
	return strings.ToLower(gvks[0].Kind) + "s", obj.GetNamespace() + "/" + obj.GetName()
}
