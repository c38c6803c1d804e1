package fakeapi

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

type event struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

// ServeHTTP lists or watches a resource in all namespaces.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	req := &Request{Resource: path.Base(r.URL.Path), Open: true}
	req.Agent, _, _ = strings.Cut(r.UserAgent(), "/")
	selects, refusal := s.admit(req, r)
	if refusal != nil {
		w.WriteHeader(int(refusal.ErrStatus.Code))
		send(w, status(refusal))
		return
	}
	defer s.update(func() { req.Open = false })
	if req.Options.Watch {
		s.watch(w, r, req, selects)
	} else {
		s.list(w, req, selects)
	}
}

func (s *Server) admit(req *Request, r *http.Request) (func(Object) bool, *apierrors.StatusError) {
	decodeErr := scheme.ParameterCodec.DecodeParameters(r.URL.Query(), corev1.SchemeGroupVersion, &req.Options)
	byLabel, labelErr := labels.Parse(req.Options.LabelSelector)
	byField, fieldErr := fields.ParseSelector(req.Options.FieldSelector)
	verb, resource := "list", schema.GroupResource{Resource: req.Resource}
	if req.Options.Watch {
		verb = "watch"
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch err := errors.Join(decodeErr, labelErr, fieldErr); {
	case s.faults.Down:
		panic(http.ErrAbortHandler)
	case err != nil:
		return nil, apierrors.NewBadRequest(err.Error())
	case s.objects[req.Resource] == nil:
		return nil, apierrors.NewNotFound(resource, "")
	case s.faults.Forbid == req.Resource || s.faults.Forbid == verb+" "+req.Resource:
		return nil, apierrors.NewForbidden(resource, "", errors.New("cannot "+verb))
	case s.faults.NoStreaming && req.Options.SendInitialEvents != nil:
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "ListOptions"}, "", nil)
	}
	s.requests = append(s.requests, req)
	return func(obj Object) bool {
		if pod, ok := obj.(*corev1.Pod); ok && !byField.Matches(fields.Set{"status.phase": string(pod.Status.Phase)}) {
			return false
		}
		return obj != nil && byLabel.Matches(labels.Set(obj.GetLabels()))
	}, nil
}

// list pages by key. Every page carries the first one's version, so a watch replays what changed meanwhile.
func (s *Server) list(w http.ResponseWriter, req *Request, selects func(Object) bool) {
	gvk := kinds[req.Resource]
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind + "List"}}
	limit := req.Options.Limit
	if req.Options.ResourceVersion == "0" {
		limit = 0 // as the real server's cache does
	}

	s.mu.Lock()
	version, from, paging := strings.Cut(req.Options.Continue, " ")
	if !paging {
		version = strconv.Itoa(s.version())
	}
	list.ResourceVersion = version
	for _, key := range slices.Sorted(maps.Keys(s.objects[req.Resource])) {
		if obj := s.objects[req.Resource][key]; key >= from && selects(obj) {
			if limit > 0 && int64(len(list.Items)) == limit {
				list.Continue = version + " " + key
				break
			}
			list.Items = append(list.Items, runtime.RawExtension{Object: obj})
		}
	}
	s.mu.Unlock()
	send(w, list)
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request, req *Request, selects func(Object) bool) {
	var events []event
	seen, _ := strconv.Atoi(req.Options.ResourceVersion)
	s.mu.Lock()
	if streamed := req.Options.SendInitialEvents != nil; streamed || seen == 0 {
		seen = s.version()
		for _, obj := range s.objects[req.Resource] {
			if selects(obj) {
				events = append(events, event{watch.Added, obj})
			}
		}
		if streamed {
			events = append(events, endOfList(req.Resource, seen))
		}
	}
	tooOld := seen < s.oldest
	s.mu.Unlock()
	if tooOld {
		send(w, event{watch.Error, status(apierrors.NewResourceExpired("too old resource version"))})
		return
	}

	for {
		s.mu.Lock()
		changes, changed, down := s.history[seen-1:], s.changed, s.faults.Down
		s.mu.Unlock()
		if down {
			panic(http.ErrAbortHandler)
		}
		for _, c := range changes {
			if seen++; c.resource == req.Resource {
				events = append(events, c.events(selects, seen)...)
			}
		}
		for _, e := range events {
			send(w, e)
		}
		events = nil
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// events presents an object that stops matching the selectors as deleted.
func (c change) events(selects func(Object) bool, version int) []event {
	switch was, is := selects(c.before), selects(c.after); {
	case was && is:
		return []event{{watch.Modified, c.after}}
	case is:
		return []event{{watch.Added, c.after}}
	case was:
		last := c.before.DeepCopyObject().(Object)
		last.SetResourceVersion(strconv.Itoa(version))
		return []event{{watch.Deleted, last}}
	}
	return nil
}

func endOfList(resource string, version int) event {
	mark := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: strconv.Itoa(version),
		Annotations:     map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}}
	mark.SetGroupVersionKind(kinds[resource])
	return event{watch.Bookmark, mark}
}

func status(err *apierrors.StatusError) *metav1.Status {
	s := err.Status()
	s.APIVersion, s.Kind = "v1", "Status"
	return &s
}

// send ends the request if the client has gone.
func send[T any](w http.ResponseWriter, v T) {
	if json.NewEncoder(w).Encode(v) != nil {
		panic(http.ErrAbortHandler)
	}
}
